"""Grids on a user's suite, whose domains may lack classes or labels."""

import shutil

import pytest
from typer.testing import CliRunner

from dabench.datasets.user.add import add_suite
from dabench.errors import InputError
from dabench.orchestrator.cli.main import app
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.trial.loop import train
from dabench.orchestrator.workspace.data_folder import DataFolder
from support.own_images import write_folders
from support.tiny_folders import write_image
from support.trials import plan_trial

SMALL = {"backbone": "lenet", "image_size": 16}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """`few` has no foxes, and `field` has labels for its test images alone."""
    root, data_dir = tmp_path_factory.mktemp("images"), tmp_path_factory.mktemp("data")
    write_folders(root, ("lab", "studio", "field/test"), ("cat", "dog", "fox"), each=5)
    write_folders(root, ("few",), ("cat", "dog"))
    for i in range(6):
        write_image(root / "field" / "train" / f"{i}.png", seed=i, size=(8, 8))
    add_suite("mine", root, data_dir)
    return data_dir


@pytest.mark.parametrize(
    ("task", "warns"), [("lab:few", True), ("few:lab", True), ("lab:studio", False)]
)
def test_the_plan_warns_of_a_class_that_one_of_the_tasks_domains_lacks(data, task, warns, tmp_path):
    places = "--data-dir", str(data), "--workspace", str(tmp_path)
    done = CliRunner().invoke(app, ["grid", "plan", "-m", "erm", "-d", f"mine/{task}", *places])
    assert done.exit_code == 0
    assert done.stderr.startswith("Warning: mine/few has no train images of fox.\n") == warns
    assert bool(done.stderr) == warns


def test_test_labels_alone_cannot_train_the_ceiling(data):
    with pytest.raises(InputError, match="field, which has none for its training images"):
        plan_trial(data, "target_only", "mine/lab:field", **SMALL)


@pytest.mark.parametrize(
    ("task", "labels", "refusal"),
    [("lab:field", 1, "labels of field, which has none"), ("lab:studio", 999, "target_labels")],
)
def test_a_plan_without_its_weights_refuses_what_the_run_would(data, task, labels, refusal):
    keys = {"backbone": "resnet18", "frozen": True, "setting": "semi", "target_labels": labels}
    grid = load_grid(None, ["dann"], [f"mine/{task}"], 1, keys)
    with pytest.raises(InputError, match=refusal):
        plan_grid(grid, DataFolder(data))


def test_where_only_test_images_have_labels_target_val_takes_some_out_of_its_score(data):
    training = train(plan_trial(data, "dann", "mine/lab:field", **SMALL), data)
    stored, last = training.predictions(), training.history[-1]
    correct = 100.0 * (stored["target"][-1] == stored["target_labels"])
    peeked = stored["target_peeked"]
    assert (len(peeked), int(peeked.sum())) == (15, 3)
    assert last.peeks["few"] == pytest.approx(correct[peeked].mean())
    assert last.target_unpeeked["accuracy"] == pytest.approx(correct[~peeked].mean())


def test_the_plan_warns_when_a_source_holds_the_targets_images(tmp_path):
    write_folders(tmp_path / "images", ("lab", "studio"), ("cat", "dog"), each=5)
    shutil.copy(next(tmp_path.glob("images/lab/cat/*")), tmp_path / "images/studio/cat/copy.png")
    add_suite("mine", tmp_path / "images", tmp_path / "data")
    plan = ["grid", "plan", "-m", "source_only", "-d", "mine/lab:studio"]
    places = ["--data-dir", str(tmp_path / "data"), "--workspace", str(tmp_path / "runs")]
    assert "lab holds 1 of the target's images" in CliRunner().invoke(app, plan + places).stderr
