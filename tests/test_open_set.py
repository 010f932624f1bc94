"""A user's target holds classes that the source lacks: from the folders to tables and answers."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

import dabench
from dabench.datasets.user.add import add_suite
from dabench.errors import InputError
from dabench.metrics import OPEN_SET_METRICS
from dabench.orchestrator.display.peeking import shortfalls
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.items import Variant
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.export import to_pt2
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.answers import answer, doubt, probabilities
from dabench.orchestrator.trial.loop import train
from dabench.orchestrator.verdict.spot_check import SpotCheck
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.in_process import command
from support.tiny_folders import prepare_tiny
from support.trials import plan_trial

KNOWN = {"blue": (80, 80, 200), "green": (80, 200, 80), "red": (200, 80, 80)}
NOVEL = {"ash": (120, 120, 120), "cyan": (80, 140, 140)}  # they sort among the known classes
SMALL = {"backbone": "lenet", "image_size": 16, "batch_size": 8, "lr": 1e-3}
TASK = "shop/studio:street"


def write_shop(root):
    """`street` has labels and `yard` has none. Both hold the novel classes."""
    random = np.random.RandomState(0)
    for name, colour in (KNOWN | NOVEL).items():
        for i in range(10):
            known = [f"studio/{name}/{i}.png"] if name in KNOWN else []
            for path in *known, f"street/{name}/{name}{i}.png", f"yard/{name}{i}.png":
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                pixels = random.normal(colour, 20, (16, 16, 3)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(root / path)


def added(root, data_dir):
    add_suite("shop", root, data_dir)
    return data_dir


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_shop(folder / "photos")
    added(folder / "photos", folder / "data")
    return folder


@pytest.fixture(scope="module")
def tables(shop):
    variants = (
        Variant("source_only", {"protocol": "default"}, datasets=((TASK, {}),)),
        Variant("dann", {"protocol": "default"}, datasets=((TASK, {}),)),
        Variant("source_only"),
        Variant("source_only", {"unknown_below": 0}),
        Variant("osbp", datasets=((TASK, {}),)),
        Variant("target_only", datasets=((TASK, {}),)),
    )
    keys = SMALL | {"steps": 24, "eval_every": 8, "protocol": "open"}
    grid = Grid(methods=variants, datasets=(TASK, "shop/studio:yard"), seeds=(0,), set=keys)
    finish_grid(replace(grid, baselines=False), Workspace(shop / "runs"), shop / "data")
    return Tables.load(Workspace(shop / "runs"))


def row(tables, name, metric="hos", rule="last", task="studio:street"):
    [found] = (
        s
        for s in tables.standings(rule)
        if (s.name, s.score.metric, s.score.task) == (name, metric, task)
    )
    return found


def test_a_threshold_rejects_only_below_it_and_leaves_other_probabilities_alone():
    shares = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.25, 0.75], [0.5, 0.5]])
    found = probabilities(shares.log(), 3, 0.7)
    assert answer(shares.log(), 3, 0.7).tolist() == [0, 2, 1, 2]
    assert torch.allclose(found.sum(1), torch.ones(4))
    assert torch.allclose(found[[0, 2], :2], shares[[0, 2]])
    assert found[3, 2] > found[1, 2] > 0.5
    assert answer(shares.log(), 3, 0.5).tolist() == answer(shares.log(), 3, 0).tolist()


def test_a_methods_own_unknown_counts_only_in_an_open_set_task():
    logits = torch.tensor([[0.1, 0.2, 0.7], [0.5, 0.1, 0.4]]).log()
    assert answer(logits, 3, 0).tolist() == [2, 0]
    assert answer(logits, 3, 0.6).tolist() == [2, 2]
    assert answer(logits, 2, 0).tolist() == [1, 0]


def test_doubt_keeps_apart_images_whose_probabilities_round_to_one():
    logits = torch.tensor([[0.0, 40], [50, 0], [1, 0]])
    assert doubt(logits, 3).tolist() == [-40, -50, -1]
    assert doubt(logits, 2).tolist() == [40, -50, -1]  # the second logit is `unknown`


@pytest.mark.parametrize(("outputs", "unknown_below"), [(5, 0.0), (4, 0.6)])
def test_every_rejected_image_is_doubted_more_than_every_accepted_one(outputs, unknown_below):
    logits = torch.randn(500, outputs, generator=torch.Generator().manual_seed(0))
    rejected, doubts = answer(logits, 5, unknown_below) == 4, doubt(logits, 5)
    assert doubts[rejected].min() > doubts[~rejected].max()


@pytest.mark.parametrize("name", ["source_only (unknown_below=0.0)", "osbp"])
def test_auroc_is_that_of_the_models_probabilities(name, tables, shop):
    score = row(tables, name, "auroc").score
    model = load_trained(tables.workspace, score.trial_ids[0], "last").classifier
    files = sorted(shop.glob("photos/street/*/*"))
    images = torch.from_numpy(np.stack([Image.open(file) for file in files]))
    shares = model(images.permute(0, 3, 1, 2)).detach()
    doubts = shares[:, -1] / shares[:, :-1].amax(1) if name == "osbp" else -shares.amax(1)
    expected = 100 * roc_auc_score([file.parent.name in NOVEL for file in files], doubts)
    assert score.mean == pytest.approx(expected, abs=0.5) and expected != 50


def test_a_trial_from_before_auroc_says_that_it_lacks_it(tables):
    def older(point):
        return replace(point, target={m: v for m, v in point.target.items() if m != "auroc"})

    results = {t: replace(r, history=[*map(older, r.history)]) for t, r in tables.results.items()}
    old = Tables(tables.grid, results)
    assert row(old, "osbp", "auroc").score.note == "ran before dabench had auroc"
    assert row(old, "osbp").score.mean == row(tables, "osbp").score.mean


def test_rows_are_compared_only_within_their_protocol(tables):
    standings = tables.standings("last")
    metrics = {(s.score.protocol, s.score.metric) for s in standings}
    opened = {("open", metric) for metric in ("auroc", *OPEN_SET_METRICS)}
    assert metrics == {("default", "accuracy"), *opened}
    assert row(tables, "osbp").baseline is row(tables, "source_only")  # not the one with HOS 0
    assert row(tables, "dann (protocol=default)", "accuracy").baseline.score.protocol == "default"


def test_a_threshold_trades_known_accuracy_for_hos_and_only_hos_has_a_winner(tables):
    never = "source_only (unknown_below=0.0)"
    assert [row(tables, never, m).score.mean for m in OPEN_SET_METRICS] == [0, 100, 0]
    assert row(tables, "source_only").score.mean > 50
    leaders = {s.score.metric for s in tables.standings("last") if s.mark}
    assert "hos" in leaders and not leaders & {"known_accuracy", "unknown_recall"}


def test_the_oracle_and_the_rules_that_peek_compare_hos(tables):
    for name in "source_only", "osbp":
        best = row(tables, name, rule="oracle").score
        history = tables.results[best.trial_ids[0]].history
        assert best.mean == max(e.target["hos"] for e in history)
    history = tables.results[
        row(tables, "source_only (unknown_below=0.0)").score.trial_ids[0]
    ].history
    assert history[-1].target["accuracy"] > 0 and history[-1].peeks["few"] == 0
    assert {shortfall.metric for shortfall in shortfalls(tables)} == {"accuracy", "hos"}


def test_every_export_holds_the_open_set_scores(tables, shop, tmp_path):
    options = "--workspace", shop / "runs", "--data-dir", shop / "data", "--selection", "last"
    hos = f"{row(tables, 'source_only').score.mean:.1f}"
    for name, more in ("a.tex", ["--details", "--classes"]), ("a.html", []):
        command("leaderboard", "export", "-o", tmp_path / name, *more, *options)
        text = (tmp_path / name).read_text()
        assert hos in text and "unknown" in text
    osbp = row(tables, "osbp", "known_accuracy")
    low, high = tables.predictions.gain_interval(osbp)
    assert low <= osbp.gain.mean <= high
    assert list(tables.predictions.class_accuracies(osbp)) == [*KNOWN, "unknown"]
    winners = dabench.winners(workspace=shop / "runs")
    assert set(winners[winners.method == "osbp"].metric) == {"hos"}


@pytest.mark.parametrize(
    ("name", "target"), [("source_only", "yard"), ("osbp", "street"), ("target_only", "street")]
)
def test_predict_and_an_exported_model_answer_as_the_trial_did(name, target, tables, shop):
    [(trial_id, _)] = row(tables, name, task=f"studio:{target}").score.chosen.values()
    trained = load_trained(tables.workspace, trial_id, "last")
    store = train(trained.spec, shop / "data").parts.scored.store
    stored = tables.predictions.tensors(trial_id, "predictions")
    classes, rows, labels = [*KNOWN, "unknown"], stored["target_rows"], stored["target"][-1]
    found = dabench.predict(trained.classifier, [shop / "photos" / n for n in store.names[rows]])
    assert found.label.tolist() == [classes[label] for label in labels]
    if name == "source_only":
        assert set(found.label) == set(classes)
        files = {"classes.json": ""}
        exported = torch.export.load(io.BytesIO(to_pt2(trained)), extra_files=files).module()
        images = torch.from_numpy(store.pixels(rows)).permute(0, 3, 1, 2)
        assert exported(images).argmax(1).tolist() == labels.tolist()
        assert json.loads(files["classes.json"]) == classes


@pytest.mark.parametrize("method", ["osbp", "dann"])
def test_no_weight_depends_on_the_targets_labels_or_on_how_many_classes_are_unknown(
    method, shop, tmp_path
):
    photos = shutil.copytree(shop / "photos", tmp_path / "photos")
    for i, image in enumerate(sorted(photos.glob("street/*/*"))):
        (folder := photos / "street" / ["red", "a", "b", "c", "zebra"][i % 5]).mkdir(exist_ok=True)
        image.rename(folder / image.name)
    one, other = (
        train(plan_trial(data, method, TASK, protocol="open", **SMALL), data)
        for data in (shop / "data", added(photos, tmp_path / "data"))
    )
    assert one.method.problem == other.method.problem and one.method.problem.classes == 3
    assert all(map(torch.equal, one.weights().values(), other.weights().values()))


def test_a_few_target_labels_are_all_of_known_classes(shop):
    keys = SMALL | {"protocol": "open", "setting": "semi", "target_labels": 20}
    few = train(plan_trial(shop / "data", "dann", TASK, **keys), shop / "data").parts.few
    assert len(few) == 20 and set(few.store.labels[few.rows]) == {0, 1, 2}


def test_only_an_open_set_spec_stores_the_new_fields(shop):
    closed, opened = (
        plan_trial(shop / "data", "dann", TASK, protocol=name, **SMALL)
        for name in ("default", "open")
    )
    assert "unknown_below" not in closed.hparams and "open_set" not in closed.to_dict()["protocol"]
    assert opened.hparams["unknown_below"] == 0.8
    assert TrialSpec.from_dict(json.loads(json.dumps(opened.to_dict()))) == opened


@pytest.mark.parametrize(("protocol", "warnings"), [("default", 1), ("open", 0)])
def test_a_plan_points_to_the_open_set_protocol(protocol, warnings, shop):
    keys = SMALL | {"protocol": protocol, "weights": "none"}
    grid = Grid(methods=(Variant("dann"), Variant("mcc")), datasets=(TASK,), set=keys)
    found = plan_grid(grid, DataFolder(shop / "data")).warnings
    assert sum("no source has ash, cyan" in w and "protocol=open." in w for w in found) == warnings


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        (TASK, {"unknown_below": 0.5}, "needs an open-set protocol, and default is not one"),
        (TASK, {"protocol": "open", "unknown_below": 80}, "unknown_below"),
        ("shop/street:studio", {"protocol": "open"}, "shop/studio has only known ones"),
    ],
)
def test_what_cannot_give_an_open_set_score_is_refused(task, keys, message, shop):
    with pytest.raises(InputError, match=message):
        plan_trial(shop / "data", "source_only", task, **SMALL | keys)


def test_a_source_class_named_unknown_is_refused(shop, tmp_path):
    photos = shutil.copytree(shop / "photos", tmp_path / "photos")
    (photos / "studio/red").rename(photos / "studio/unknown")
    with pytest.raises(InputError, match="has a class named 'unknown'"):
        plan_trial(added(photos, tmp_path / "data"), "osbp", TASK, protocol="open", **SMALL)


def test_labels_that_come_later_give_the_stored_predictions_their_hos(tables, shop, tmp_path):
    data, task = DataFolder(shop / "data"), "shop/studio:yard"
    with pytest.raises(InputError, match="protocols default and open have different classes"):
        SpotCheck(tables.workspace, data, "default", "shop/studio:street")
    entries = [e for e in tables.grid.entries if e.hparams.loop.protocol == "open"]
    workspace = Workspace(shutil.copytree(shop / "runs", tmp_path / "runs"))
    workspace.save_grid(replace(tables.grid, entries=entries))

    def checked(images):
        names = {image: image.stem.rstrip("0123456789") for image in images}
        lines = (f"{image},{n if n in KNOWN else 'unknown'}\n" for image, n in names.items())
        (tmp_path / "labels.csv").write_text("path,label\n" + "".join(lines))
        return SpotCheck(workspace, data, task=task, selection="last").score(
            tmp_path / "labels.csv"
        )

    never, thresholded = (
        next(s for s in checked(shop.glob("photos/yard/*"))[0] if s.variant == variant)
        for variant in ("unknown_below=0.0", "")
    )
    assert (never.hos, never.known_accuracy, never.unknown_recall, never.accuracy) == (
        0,
        100,
        0,
        60,
    )
    assert 50 < thresholded.hos_low < thresholded.hos <= thresholded.hos_high
    options = "--workspace", workspace, "--data-dir", shop / "data", "--selection", "last"
    shown = command("trial", "check", "-d", task, "--labels", tmp_path / "labels.csv", *options)
    assert f"{thresholded.hos:.1f} ({thresholded.hos_low:.1f} to" in shown.output

    scores, warnings = checked(shop.glob("photos/yard/red*"))
    assert {(s.hos, s.gain) for s in scores} == {(None, None)} and "HOS needs" in warnings[-1]


def test_rows_that_differ_only_in_their_threshold_share_their_training(shop):
    variants = [{"unknown_below": 0.5}, {}, {"protocol": "default"}]
    keys = SMALL | {"protocol": "open", "weights": "none"}
    grid = Grid(
        methods=[Variant("source_only", own) for own in variants], datasets=[TASK], set=keys
    )
    low, usual, closed = plan_grid(grid, DataFolder(shop / "data")).trials
    assert low.spec.id != usual.spec.id
    assert low.shared_stage == usual.shared_stage != closed.shared_stage


def test_no_source_is_left_out_to_stand_in_for_a_target_with_other_classes(tmp_path):
    prepare_tiny("office31", tmp_path / "data", tmp_path)
    grid = Grid(
        methods=[Variant("source_only", {"protocol": "partial", "weights": "none"})],
        datasets=["office31/rest:webcam"],
        selection="leave_one_domain_out",
    )
    with pytest.raises(InputError, match="cannot choose under a partial or open-set protocol"):
        plan_grid(grid, DataFolder(tmp_path / "data"))
