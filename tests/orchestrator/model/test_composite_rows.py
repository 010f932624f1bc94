"""Rows that are made of other rows: from the grid to the exported model."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import dabench
from dabench.errors import InputError
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.model.export import to_pt2
from dabench.orchestrator.model.onnx_export import to_onnx
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.trial.likeliest import stored_logits
from dabench.orchestrator.workspace.data_folder import DataFolder
from support.in_process import command
from support.shop import Shop

ROWS = [
    "source_only",
    "mcc",
    "source_only: {centre_crop: 0.75, label: cropped}",
    "ensemble: {of: mcc}",
    "ensemble: {of: [source_only, cropped], label: both}",
    "smoothed: {of: both}",
    "class_means: {of: smoothed, label: refined}",
    "label_shift: {of: mcc}",
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("composites"))


@pytest.fixture(scope="module")
def tables(shop):
    return shop.finish(shop.grid(ROWS, seeds=2, baselines=False))


def entries(tables, name):
    return [
        e for e in tables.grid.entries if (e.row_label or f"{e.method} {e.variant}").strip() == name
    ]


def stored(tables, entry):
    file = tables.predictions.tensors(entry.trial_id, "probabilities")
    return stored_logits({k: torch.tensor(v) for k, v in file.items()}, file["rows"]).exp()


def test_an_ensemble_of_one_row_is_one_model_of_all_its_seeds(tables):
    [ensemble], seeds = entries(tables, "ensemble of=mcc"), entries(tables, "mcc")
    assert list(ensemble.parents) == [entry.trial_id for entry in seeds]
    mean = sum(stored(tables, entry) for entry in seeds) / 2
    assert torch.allclose(stored(tables, ensemble), mean, atol=2e-3)
    truth = tables.predictions.tensors(ensemble.trial_id, "predictions")["target_labels"]
    [row] = tables.under().query("method == 'ensemble' and variant == 'of=mcc'").itertuples()
    assert row.mean == pytest.approx(100 * np.mean(mean.argmax(1).numpy() == truth))


def test_other_composites_have_a_trial_per_seed_and_say_what_they_saw(tables):
    assert [(e.seed, e.hparams.setting) for e in entries(tables, "both")] == [(0, "dg"), (1, "dg")]
    assert [(e.hparams.setting, e.transductive) for e in entries(tables, "refined")] == [
        ("da", True)
    ] * 2
    assert {tables.results[trial].status for trial in tables.grid.trials} == {"done"}


@pytest.mark.parametrize("name", ["ensemble of=mcc", "refined", "label_shift of=mcc"])
def test_a_composite_predicts_what_it_stored(shop, tables, name):
    entry = entries(tables, name)[0]
    model = dabench.load_model(entry.trial_id, workspace=tables.workspace.folder.uri)
    found = dabench.predict(model, shop.photos / "sorted")
    assert sorted(found.confidence) == pytest.approx(
        sorted(stored(tables, entry).amax(1).tolist()), abs=3e-3
    )


@pytest.mark.slow
@pytest.mark.ci
def test_its_export_passes_each_backbone_once_and_gives_the_same_answers(shop, tables):
    trained = load_trained(tables.workspace, entries(tables, "refined")[0].trial_id)
    assert len(trained.classifier.sights) == 2
    images = torch.randint(256, (5, 3, 16, 16), generator=torch.Generator().manual_seed(0)).byte()
    exported = torch.export.load(io.BytesIO(to_pt2(trained))).module()
    assert torch.allclose(exported(images), trained.classifier(images), atol=1e-5)


@pytest.mark.slow
@pytest.mark.ci
def test_it_exports_to_onnx(tables):
    import onnx

    trained = load_trained(tables.workspace, entries(tables, "refined")[0].trial_id)
    metadata = onnx.load_from_string(to_onnx(trained)).metadata_props  # which compares the answers
    assert {m.key: json.loads(m.value) for m in metadata}["trial"]["trial_id"] == trained.spec.id


def test_no_target_label_reaches_a_composite(shop, tables):
    scrambled = shop.finish(
        shop.grid(ROWS, "mixed/studio:sorted", seeds=2, baselines=False, name="swapped")
    )
    for name in "refined", "label_shift of=mcc":
        ours, theirs = (t.results[entries(t, name)[0].trial_id] for t in (tables, scrambled))
        assert ours.weights_sha256 == theirs.weights_sha256
        assert ours.history[0].label_free == theirs.history[0].label_free != {}


def test_a_parent_without_probabilities_is_named_and_a_later_run_tries_again(shop):
    first = shop.finish(shop.grid(["source_only"]), "old")
    [(trial_id, result)] = first.results.items()
    files = {name: file for name, file in result.files.items() if name != "probabilities"}
    record = f"trials/{trial_id}/result.json"
    kept = first.workspace.folder.read(path := f"trials/{trial_id}/{result.files['probabilities']}")
    first.workspace.folder.write(record, replace(result, files=files).to_json())
    grid = shop.grid(["source_only", "smoothed"])
    _, failed = shop.finish(grid, "old").results.values()
    assert f"trial {trial_id}, which ran before dabench stored probabilities" in failed.error
    first.workspace.folder.write(record, result.to_json())
    first.workspace.folder.write(path, kept)
    assert {result.status for result in shop.finish(grid, "old").results.values()} == {"done"}


@pytest.mark.parametrize(
    ("methods", "keys", "message"),
    [
        (["smoothed"], {}, "made of other rows. Add -m source_only"),
        (["mcc", "smoothed"], {}, "a row that the grid lacks.*Choose from: mcc"),
        (["source_only", "ensemble"], {}, "two or more seeds"),
        (["source_only", "smoothed: {lr: 1}"], {}, "Unknown smoothed key 'lr'"),
        (["source_only", "smoothed"], {"frozen": False}, "reads frozen features"),
        (["source_only", "ensemble: {of: [source_only, SOURCE-ONLY]}"], {}, "each only once"),
        (["source_only", "label_shift"], {"protocol": "open"}, "knows nothing of the class"),
        (["target_only", "smoothed: {of: target_only}"], {}, "scored on other images"),
        (["source_only", "smoothed: {label: source_only}"], {}, "both be shown as"),
    ],
)
def test_what_cannot_be_composed_is_refused_in_the_plan(shop, methods, keys, message):
    with pytest.raises(InputError, match=message):
        plan_grid(shop.grid(methods, keys=keys), DataFolder(shop.data))


def test_seeds_that_are_scored_on_different_images_make_no_ensemble(shop):
    grid = shop.grid(["mcc", "ensemble: {of: mcc}"], keys={"protocol": "inductive"}, seeds=2)
    with pytest.raises(InputError, match="each seed is scored on images of its own"):
        plan_grid(grid, DataFolder(shop.data))


def test_a_refiner_is_fitted_only_on_the_images_that_may_be_adapted_on(shop):
    grid = shop.grid(["source_only", "smoothed"], keys={"protocol": "inductive"}, name="inductive")
    tables = shop.finish(grid)
    [entry] = entries(tables, "smoothed")
    scored = tables.predictions.tensors(entry.trial_id, "predictions")["target_rows"]
    fitted = tables.predictions.tensors(entry.trial_id, "weights-30")["images"]
    assert (len(fitted), len(scored), entry.transductive) == (22, 6, False)


def test_the_commands_plan_list_show_and_report_such_rows(shop, tables, tmp_path):
    keys = [f"--set={key}={value}" for key, value in shop.keys.items()]
    places = "--workspace", tables.workspace.folder.uri
    rows = "-m", "source_only", "-m", "smoothed", "-d", "shop/studio:sorted", *keys
    planned = command("grid", "plan", *rows, *places, "--data-dir", shop.data).stdout
    assert "smoothed" in planned and "2 trials, 0 to train" in planned
    assert "composite" in command("methods", "list").stdout
    refined = entries(tables, "refined")[0].trial_id
    assert "class_means on shop/studio:sorted" in command("trial", "show", refined, *places).stdout
    command("leaderboard", "export", "default", "-o", report := tmp_path / "report.html", *places)
    assert "refined" in report.read_text()
