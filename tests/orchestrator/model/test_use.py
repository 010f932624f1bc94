import csv
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load

import dabench
from dabench.datasets.store.store import Store
from dabench.methods import list_methods
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.model.export import to_pt2
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.selection import RULES, best_evaluation
from dabench.orchestrator.tracking.client import open_client
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.in_process import command
from support.tiny_towers import keys_for

EXAMPLE = Path(__file__).parents[3] / "examples" / "my_method.py"
# A plain network, a private encoder and a fitted projection. ADDA has a test of its own.
REPRESENTATIVE = "dann", "dsn", "sa"
WITHOUT_DABENCH = "import json, sys; sys.modules['dabench'] = None\nimport numpy as np, torch\n"
PLAIN_TORCH = """
files = {"classes.json": ""}
model = torch.export.load("model.pt2", extra_files=files).module()
classes, images = json.loads(files["classes.json"]), torch.tensor(np.load("images.npy"))
assert model(images[:1, :, :17, :23]).shape == (1, len(classes))
print(json.dumps([classes[label] for label in model(images).argmax(1)]))
"""
PLAIN_MLFLOW = """
import mlflow
mlflow.set_tracking_uri(sys.argv[1])
table = mlflow.pyfunc.load_model(sys.argv[2]).predict(np.load("images.npy"))
print(json.dumps(list(table["label"])))
"""


def trial(shop, *arguments):
    return command("trial", *arguments, "--workspace", shop.workspace)


def stored(workspace, data, spec, step=None):
    """The scored images, their file names, and the classes that the trial gave them."""
    result, target = workspace.result(spec.id), spec.task.target
    predictions = load(workspace.file(spec.id, result, "predictions"))
    store, rows = (
        Store(data, spec.task.suite, target, spec.data[target]),
        predictions["target_rows"],
    )
    labels = predictions["target"][list(predictions["steps"]).index(step or result.steps)]
    images = store.pixels(rows).transpose(0, 3, 1, 2)
    return images, store.names[rows], [result.classes[label] for label in labels]


def elsewhere(folder, script, *arguments):
    python = [sys.executable, "-c", WITHOUT_DABENCH + script, *arguments]
    done = subprocess.run(python, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_an_export_gives_the_stored_predictions_where_dabench_cannot_be_imported(shop, tmp_path):
    images, _, expected = stored(shop.workspace, shop.data, shop.adda)
    np.save(tmp_path / "images.npy", images)
    trial(shop, "export", shop.adda.id[:6], "-o", tmp_path / "model.pt2")
    assert len(set(expected)) > 1
    assert elsewhere(tmp_path, PLAIN_TORCH) == expected


@pytest.mark.slow
def test_an_mlflow_model_gives_them_too(shop, tmp_path):
    images, _, expected = stored(shop.workspace, shop.data, shop.adda)
    np.save(tmp_path / "images.npy", images)
    command("sync", "--workspace", shop.workspace)
    uri = trial(shop, "export", shop.adda.id, "--mlflow").stdout.strip()
    store = f"sqlite:///{shop.workspace.local}/mlflow.db"
    assert elsewhere(tmp_path, PLAIN_MLFLOW, store, uri) == expected


def test_a_model_is_logged_in_the_experiment_of_its_grid(shop):
    command("sync", "--workspace", shop.workspace)
    uri = trial(shop, "export", shop.adda.id, "--mlflow").stdout.strip()
    model = open_client(shop.workspace, None).get_logged_model(uri.removeprefix("models:/"))
    assert (model.status, model.tags["trial_id"]) == ("READY", shop.adda.id)


def test_an_export_holds_its_classes_and_takes_any_image_size(shop, tmp_path):
    images, _, expected = stored(shop.workspace, shop.data, shop.adda)
    trial(shop, "export", shop.adda.id[:6], "-o", tmp_path / "model.pt2")
    files, images = {"classes.json": ""}, torch.tensor(images)
    model = torch.export.load(tmp_path / "model.pt2", extra_files=files).module()
    classes = json.loads(files["classes.json"])
    assert [classes[label] for label in model(images).argmax(1)] == expected
    assert model(images[:1, :, :17, :23]).shape == (1, len(classes))


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(m, marks=() if m in REPRESENTATIVE else pytest.mark.slow)
        for m, kind in list_methods().items()
        if not kind.answers_unknown  # test_open_set.py exports those
    ],
)
def test_every_method_reloads_and_exports_as_it_trained(method, quickstart_data, tmp_path):
    workspace, keys = Workspace(tmp_path), {"steps": 6, "batch_size": 8, "eval_every": 6}
    keys |= keys_for(method, tmp_path / "checkpoints")
    grid = load_grid(None, [method], ["quickstart"], assignments=keys, baselines=False)
    [planned] = finish_grid(grid, workspace, quickstart_data).trials
    trained = load_trained(workspace, planned.spec.id)
    grey, _, expected = stored(workspace, quickstart_data, planned.spec)
    images = torch.tensor(grey).expand(-1, 3, -1, -1)
    probabilities = trained.classifier(images)
    if planned.spec.hparams.setting != "test_time":  # such a model changed while it was scored
        assert [str(label) for label in probabilities.argmax(1).tolist()] == expected
    exported = torch.export.load(io.BytesIO(to_pt2(trained))).module()
    torch.testing.assert_close(exported(images), probabilities)


def test_predict_labels_the_files_as_the_trial_did_and_cells_stay_text(shop, tmp_path):
    _, names, expected = stored(shop.workspace, shop.data, shop.source_only)
    arguments = "predict", shop.source_only.id, shop.photos / "street", "--selection", "last"
    trial(shop, *arguments, "-o", tmp_path / "new" / "labels.parquet")
    table = pd.read_parquet(tmp_path / "new" / "labels.parquet")
    assert list(table) == ["path", "label", "confidence"]
    found = {Path(path).name: label for path, label in zip(table.path, table.label, strict=True)}
    assert found == {Path(name).name: label for name, label in zip(names, expected, strict=True)}
    assert table.confidence.between(1 / 3, 1).all()
    rows = list(csv.DictReader(io.StringIO(trial(shop, *arguments).stdout.lstrip("\ufeff"))))
    assert {row["label"] for row in rows} == {"'=red", "green", "blue, dark"}


def test_unreadable_images_are_all_named_and_skipped_only_on_request(shop, tmp_path):
    shutil.copy(shop.photos / "street" / "r0.png", tmp_path)
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.png").write_text("hello")
    model = dabench.load_model(shop.adda.id, workspace=str(shop.workspace))
    with pytest.raises(dabench.InputError, match=r"(?s)empty\.jpg.*text\.png"):
        dabench.predict(model, tmp_path)
    with pytest.warns(UserWarning, match="Skipped"):
        table = dabench.predict(model, tmp_path, skip_unreadable=True)
    assert list(table.path) == [str(tmp_path / "r0.png")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "nowhere"], "nowhere does not exist"),
        (["predict", ".", "-o", "labels.xlsx"], "must end in .csv or .parquet"),
        (["export"], "Say where the model goes"),
        (["export", "-o", "m.pt2", "--selection", "oracle"], "oracle chooses no step"),
    ],
)
def test_bad_requests_name_their_cause(shop, arguments, message):
    with pytest.raises(dabench.InputError, match=message):
        trial(shop, arguments[0], shop.adda.id, *arguments[1:])


def test_a_step_that_was_not_kept_is_refused_and_the_grids_own_rule_keeps_its_step(
    quickstart_data, tmp_path
):
    keys = {"steps": 30, "batch_size": 16, "eval_every": 3, "lr": 0.003}
    grid = load_grid(None, ["source_only"], ["quickstart"], assignments=keys)
    plain, keeping = Workspace(tmp_path / "plain"), Workspace(tmp_path / "keeping")
    spec = finish_grid(grid, plain, quickstart_data).trials[0].spec
    result = plain.result(spec.id)
    steps = {rule: e.step for rule in RULES if (e := best_evaluation(rule, result.history))}
    rule = next(rule for rule, step in steps.items() if f"weights-{step}" not in result.files)
    with pytest.raises(dabench.InputError, match=f"{rule} chooses step {steps[rule]} .* kept only"):
        load_trained(plain, spec.id, rule)

    grid = load_grid(None, ["source_only"], ["quickstart"], assignments=keys, selection=rule)
    finish_grid(grid, keeping, quickstart_data)
    assert load_trained(keeping, spec.id).step == steps[rule]
    keeping.save_grid(replace(keeping.grid(), name="other", selection="last"))
    with pytest.raises(dabench.InputError, match="Say which with --selection"):
        load_trained(keeping, spec.id)


def test_a_plugins_model_needs_its_file_and_warns_once_that_is_edited(quickstart_data, tmp_path):
    workspace, edited = Workspace(tmp_path / "runs"), tmp_path / "edited.py"
    keys = {"steps": 2, "eval_every": 2}
    grid = load_grid(None, ["min_entropy"], ["quickstart"], assignments=keys, plugins=[EXAMPLE])
    trial_id = finish_grid(grid, workspace, quickstart_data).trials[0].spec.id
    edited.write_text(EXAMPLE.read_text() + "# edited\n")
    with pytest.raises(dabench.InputError, match="--plugin"):
        load_trained(workspace, trial_id)
    assert load_trained(workspace, trial_id, plugins=[EXAMPLE]).warnings == []
    assert "has changed" in load_trained(workspace, trial_id, plugins=[edited]).warnings[0]
