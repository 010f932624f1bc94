"""From a few target labels to a better model, an honest score and calibrated confidences."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import dabench
from dabench.datasets.user.add import add_suite
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.housekeeping.bundle.export import export_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.export import to_pt2
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.report.page import render
from dabench.orchestrator.trial.parts import split
from dabench.orchestrator.verdict.panel import panels
from dabench.orchestrator.verdict.recommendation import recommend
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from support.in_process import command
from support.shop import Shop

TASK, ROWS = "shop/studio:street", ["source_only", "smoothed"]
SWAPPED = {"red": "green", "green": "red"}  # only the labels can teach this


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("labels"))


def write_sheet(file, paths, names=SWAPPED):
    labels = [names[path.stem.partition("-")[0]] for path in paths]
    pd.DataFrame({"path": paths, "label": labels}).to_csv(file, index=False)
    return file


def street(shop):
    return sorted((shop.photos / "street").iterdir(), key=lambda path: path.stem.split("-")[::-1])


@pytest.fixture(scope="module")
def sheet(shop):
    return write_sheet(shop.folder / "check.csv", street(shop)[:20])


@pytest.fixture(scope="module")
def tables(shop, sheet):
    return shop.finish(shop.grid(ROWS, TASK, "adapt", {"steps": 60}, labels=sheet))


def plan(shop, labels, methods=ROWS, task=TASK):
    return plan_grid(shop.grid(methods, task, labels=labels), DataFolder(shop.data), fetch=True)


def test_the_labels_teach_what_the_source_cannot(shop, tables):
    [verdict] = recommend(tables)
    assert "semi" in verdict.model and verdict.labels == 20 and verdict.reliable
    assert 50 < verdict.accuracy_low < verdict.accuracy <= verdict.accuracy_high
    model = dabench.load_model(verdict.trial_id, workspace=tables.workspace.folder.uri)
    others = street(shop)[20:]
    assert [*dabench.predict(model, others).label] == [
        SWAPPED[p.stem.split("-")[0]] for p in others
    ]


def test_no_trial_scores_an_image_that_it_or_a_parent_trained_on(shop, tables):
    given = {row for row, _ in tables.grid.labels}
    for trial_id, entry in tables.grid.trials.items():
        specs = [tables.workspace.spec(own) for own in (trial_id, *entry.parents)]
        scored = tables.predictions.tensors(trial_id, "predictions")["target_rows"]
        assert not {row for spec in specs for row, _ in spec.labels} & set(scored)
    assert all(given <= set(candidate.rows) for candidate in panels(tables)[0].candidates)


def test_random_labels_get_the_score_of_chance_and_not_that_of_learning_them_by_heart(shop):
    paths, random = street(shop)[:24], np.random.RandomState(0)
    labels = random.choice(["red", "green", "blue"], 24)
    pd.DataFrame({"path": paths, "label": labels}).to_csv(file := shop.folder / "random.csv")
    grid = shop.grid(["source_only"], TASK, "adapt", {"steps": 60}, labels=file, name="random")
    [verdict] = recommend(tables := shop.finish(grid))
    [semi] = (w for w in panels(tables)[0].candidates if w.entry.hparams.target_labels)
    model = dabench.load_model(semi.entry.trial_id, workspace=tables.workspace.folder.uri)
    assert (dabench.predict(model, paths).label == labels).mean() > 0.8
    assert verdict.accuracy < 60 and not verdict.reliable and verdict.threshold is None


def test_the_labels_content_decides_the_ids_of_the_trials_that_read_them(shop, sheet, tmp_path):
    def ids(file):
        return {e.hparams.target_labels > 0: e.trial_id for e in plan(shop, file).record.entries}

    reordered = write_sheet(tmp_path / "reordered.csv", street(shop)[:20][::-1])
    other = write_sheet(tmp_path / "other.csv", street(shop)[:20], {"red": "red", "green": "blue"})
    assert ids(sheet) == ids(reordered)
    assert ids(other)[True] != ids(sheet)[True] and ids(other)[False] == ids(None)[False]


def test_only_the_given_labels_reach_a_trial_of_a_labelled_target(shop, tmp_path):
    paths = sorted((shop.photos / "sorted").glob("*/*"))[::2]
    planned = plan(shop, write_sheet(tmp_path / "a.csv", paths), ["mcc"], "shop/studio:sorted")
    few = split(planned.trials[1].spec, shop.data).few
    assert [*np.flatnonzero(few.store.labels >= 0)] == [*few.rows] and len(few) == 14
    named = [few.store.manifest.classes[label] for label in few.store.labels[few.rows]]
    assert named == [SWAPPED[name.split("/")[1]] for name in few.store.names[few.rows]]


def add_partly(shop, folder, suite, **labels):
    """Adds a suite whose targets are the street's images, each with so many labels."""
    shutil.copytree(shop.photos / "studio", folder / "studio")
    for target, count in labels.items():
        for at, path in enumerate(street(shop)):
            name = SWAPPED[path.stem.split("-")[0]] if at < count else "unlabelled"
            (folder / target / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / target / name)
    return command("data", "add", suite, folder, "--data-dir", shop.data).stderr


def test_a_partly_labelled_target_means_the_same(shop, sheet, tmp_path):
    added = add_partly(shop, tmp_path, "partly", street=20)
    assert "street is partly labelled" in added and added.endswith("-d partly/studio:street\n")
    assert plan(shop, None, task="partly/studio:street").own == plan(shop, sheet).own


def test_a_plan_names_the_labels_that_no_row_trains_on(shop, tmp_path):
    add_partly(shop, tmp_path, "two", lane=20, road=4)
    too_few = "No row trains on the 4 labels of two/road. That needs 10."
    assert too_few in plan(shop, None, task="two/studio:road").warnings
    both = plan(shop, None, task="two")
    assert not both.own.labels and too_few in both.warnings
    assert any("the 20 labels of two/lane" in line and "-d two/" in line for line in both.warnings)


def test_python_predict_and_the_export_give_the_same_calibrated_confidences(shop, tables):
    [verdict], paths = recommend(tables), street(shop)[20:]
    trained = load_trained(tables.workspace, verdict.trial_id)
    files = {"trial.json": ""}
    exported = torch.export.load(io.BytesIO(to_pt2(trained)), extra_files=files).module()
    assert json.loads(files["trial.json"])["calibrated"]
    by_files = dabench.predict(trained.classifier, paths)
    by_images = dabench.predict(trained.classifier, [Image.open(path) for path in paths])
    assert by_images.equals(by_files.assign(path=""))
    calibrated = exported(shop.pixels(paths)).amax(1)
    assert calibrated.tolist() == pytest.approx([*by_files.confidence], abs=1e-4)
    trained.classifier.temperature = None
    assert not torch.allclose(trained.classifier(shop.pixels(paths)).amax(1), calibrated, atol=1e-3)


def test_check_scores_a_model_by_its_folds_on_the_labels_that_it_trained_on(shop, tables, sheet):
    places = {"workspace": tables.workspace.folder.uri, "data_dir": shop.data}
    with pytest.warns(UserWarning):
        scores = dabench.check("adapt", labels=sheet, dataset="SHOP/studio:street", **places)
    [panel] = panels(tables)
    assert [*scores.right] == [panel.right(candidate).sum() for candidate in panel.candidates]
    assert scores.right[0] == 0 and scores.query("recommended").accuracy.item() > 80
    assert len(dabench.check("adapt", count=5, **places)) == 5


def test_the_report_shows_shares_and_pictures(shop, tables):
    page = render(tables, data=DataFolder(shop.data)).partition('id="leaderboard"')[0]
    assert "Class shares" in page and page.count("<figure><img") >= 8
    assert "<figure><img" not in render(tables).partition('id="leaderboard"')[0]


def test_a_bundle_gives_the_same_verdict(tables, tmp_path):
    export_grid(tables.workspace, "adapt", tmp_path / "adapt.zip")
    command("grid", "import", tmp_path / "adapt.zip", "--workspace", tmp_path / "runs")
    assert recommend(Tables.load(Workspace(tmp_path / "runs"), "adapt")) == recommend(tables)


def test_images_that_came_in_through_a_source_are_never_scored(shop, sheet, tmp_path):
    root = shutil.copytree(shop.photos / "studio", tmp_path / "files/studio").parent
    shutil.copytree(shop.photos / "street", root / "street")
    for path in street(shop)[:12]:
        (folder := root / "few" / path.stem.split("-")[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"copy of {path.name}")
    add_suite("leak", root, shop.data)
    tables = shop.finish(shop.grid(["source_only"], "leak/rest:street", name="leak"))
    places = {"workspace": tables.workspace.folder.uri, "data_dir": shop.data}
    with pytest.warns(UserWarning) as caught:
        scores = dabench.check("leak", labels=sheet, dataset="leak/studio+few:street", **places)
    assert scores.images.item() == 8 and "12 of the images are left out" in str(caught[0].message)
    with pytest.raises(dabench.InputError, match="a model trained on them"):
        dabench.check(
            "leak", labels=write_sheet(tmp_path / "seen.csv", street(shop)[:12]), **places
        )


def test_bad_labels_are_refused_before_training(shop, sheet, tmp_path):
    with pytest.raises(dabench.InputError, match=r"has 4 labels\. Training needs 10"):
        plan(shop, write_sheet(tmp_path / "few.csv", street(shop)[:4]))
    with pytest.raises(dabench.InputError, match="belongs to one target"):
        plan(shop, sheet, task="shop")
    with pytest.raises(dabench.InputError, match="leave no image"):
        plan(shop, write_sheet(tmp_path / "all.csv", street(shop)))


def test_run_takes_a_grid_as_a_dict(shop):
    grid = {"methods": ["source_only"], "datasets": ["shop/studio:sorted"], "set": shop.keys}
    places = {"workspace": shop.folder / "swept", "data_dir": shop.data, "in_process": True}
    board = dabench.run(grid | {"sweep": {"dropout": [0, 0.5]}}, **places)
    assert [*board.variant] == ["dropout=0.0", "dropout=0.5"]
    with pytest.raises(dabench.InputError, match="sweeps"):
        dabench.run(grid | {"sweeps": {}}, **places)
