"""Every method on every suite, from the publisher's files to a trained network."""

import math
import shutil
from functools import cache

import pytest
import torch

from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.registry import built_in_suites, find_suite, find_tasks
from dabench.datasets.user.add import add_suite
from dabench.errors import InputError
from dabench.methods.registry import list_methods
from dabench.orchestrator.trial.loop import train
from support import tiny_folders, tiny_published
from support.own_images import write_folders
from support.trials import plan_trial

# The others need an open protocol, and are in test_open_set.py.
METHODS = sorted(name for name, kind in list_methods().items() if not kind.answers_unknown)
COMPARE_SOURCES = ("groupdro", "irm", "mixup", "vrex")
# Grey digits, photos from several sources, and poses with depth. The other pairs are slow tests.
KINDS, SLOW = ("digits", "pacs", "linemod"), pytest.mark.slow
SMALLEST = {"image_size": 16, "steps": 3, "eval_every": 3, "batch_size": 2}


def plan(data_dir, method, task):
    """Some methods need a residual network, and others a plain one."""
    try:
        return plan_trial(data_dir, method, task, backbone="resnet8", **SMALLEST)
    except InputError:
        return plan_trial(data_dir, method, task, backbone="lenet", **SMALLEST)


def run(data_dir, method, task):
    return train(plan(data_dir, method, task), data_dir)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Gives a data folder that holds a suite, and the suite's first task."""

    @cache
    def prepared(name):
        scratch = tmp_path_factory.mktemp(name)
        [writers] = [module for module in (tiny_folders, tiny_published) if name in module.SUITES]
        writers.prepare_tiny(name, scratch / "data", scratch)
        return scratch / "data", str(find_tasks(name, scratch / "data")[1][0])

    return prepared


@pytest.mark.parametrize(
    ("method", "suite"),
    [
        pytest.param(method, suite, marks=() if method == "dsn" or suite in KINDS else SLOW)
        for suite in sorted(built_in_suites())
        for method in METHODS
    ],
)
def test_a_method_trains_on_a_suite_and_scores_each_target_image(method, suite, tiny):
    data_dir, task = tiny(suite)
    if method in COMPARE_SOURCES and len(find_tasks(task, data_dir)[1][0].sources) == 1:
        with pytest.raises(InputError, match="at least 2 source domains"):
            run(data_dir, method, task)
        return
    training = run(data_dir, method, task)
    last = training.history[-1]
    assert last.step == SMALLEST["steps"]
    assert bool(last.losses) == training.method.trains
    assert all(map(math.isfinite, last.losses.values()))
    metrics = find_tasks(task, data_dir)[0].metrics if training.method.trains else ["accuracy"]
    assert all(math.isfinite(last.target[metric]) for metric in metrics)
    assert len(training.predictions()["target"][-1]) == len(training.parts.scored)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A data folder with a user's suite, whose domain `field` has no labels."""
    root, data_dir = tmp_path_factory.mktemp("images"), tmp_path_factory.mktemp("data")
    write_folders(root, domains=("lab", "studio"), each=4)
    for i in range(5):
        tiny_folders.write_image(root / "field" / f"{i}.jpg")
    add_suite("mine", root, data_dir)
    return data_dir


@pytest.mark.parametrize("method", METHODS)
def test_a_target_without_labels_gets_predictions_and_no_score(method, own):
    if method == "target_only":
        with pytest.raises(InputError, match="labels of field, which has none"):
            run(own, method, "mine/rest:field")
        return
    training = run(own, method, "mine/rest:field")
    predicted = training.predictions()["target"][-1].tolist()
    assert len(predicted) == 5 and set(predicted) <= {0, 1}
    assert not training.history[-1].target


@pytest.fixture(scope="module")
def before_and_after_moving(tmp_path_factory):
    """Two data folders with PACS. In the second, most sketches lie in another class's folder."""
    scratch = tmp_path_factory.mktemp("moved")
    tiny_folders.prepare_tiny("pacs", before := scratch / "before", scratch)
    after = shutil.copytree(before, scratch / "after")
    [sketches] = scratch.glob("published_pacs/*/sketch")
    for i, image in enumerate(sorted(sketches.glob("*/*"))):
        image.rename(sketches / ("giraffe" if i % 2 else "elephant") / f"{99 - i}.jpg")
    prepare(find_suite("pacs", after), "sketch", after, sketches)
    return before, after


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
@pytest.mark.ci
def test_moving_target_images_between_class_folders_changes_no_weight(
    method, before_and_after_moving
):
    one, other = (run(folder, method, "pacs/rest:sketch") for folder in before_and_after_moving)
    assert one.spec.data["sketch"] != other.spec.data["sketch"]
    same = all(map(torch.equal, one.weights().values(), other.weights().values()))
    # A method that is given the target's labels must notice, which shows that this can fail.
    assert same == (one.spec.hparams["setting"] != "supervised")
