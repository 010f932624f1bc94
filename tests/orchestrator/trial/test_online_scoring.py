"""How the engine scores a method that adapts while it predicts."""

import io
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn

from dabench.datasets.loading.batches import Images, View
from dabench.datasets.loading.splits import Part
from dabench.errors import InputError
from dabench.methods import OnlineMethod, OnlineSettings, Prediction, Problem, find_method
from dabench.methods.plugins.source import read_plugin
from dabench.orchestrator.checks.generated import GeneratedTask
from dabench.orchestrator.checks.invariants import check_method
from dabench.orchestrator.execution.shared_stages import SharedTraining
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.model.export import to_pt2
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.trial import evaluator, label_free, online
from dabench.orchestrator.trial.compiler import compile_backbones
from dabench.orchestrator.trial.loop import ONE_THREAD, Training, train
from dabench.orchestrator.trial.sharing import shared_stage
from dabench.orchestrator.workspace.storage import Folder
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid

KEYS = {"bottleneck": 8, "test_batch_size": 8, "test_lr": 0.1}


@pytest.fixture(autouse=True)
def quick_dev_score(monkeypatch):
    monkeypatch.setattr(label_free, "ITERATIONS", 1)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    return GeneratedTask.write(folder, channels=1, train=20, test=30, sources=1, poses=True)


@pytest.fixture(scope="module")
def images(task):
    *_, store = task.stores.values()
    return Images(Part(store, np.arange(50)), View(16, 1, torch.device("cpu")))


class Counter(OnlineMethod):
    """Its logits are the image's mean, the number of earlier batches and the batch's size."""

    def __init__(self):
        super().__init__(OnlineSettings(test_batch_size=8), Problem(3, 1, 16, 1))
        self.seen = nn.Buffer(torch.zeros(()))

    def predict_online(self, batches):
        for batch in batches:
            means = batch.mean((1, 2, 3))
            logits = torch.stack(
                torch.broadcast_tensors(means, self.seen, torch.tensor(1.0) * len(batch)), 1
            )
            yield Prediction(logits, 2 * logits, 3 * logits)
            self.seen += 1
            logits.zero_()  # a prediction that has been made cannot be taken back


def record(images, method=None, scored=range(30), seed=0):
    positions = np.arange(len(images))
    masks = np.isin(positions, scored), positions % 3 == 0
    return online.record(method or Counter(), images, *masks, seed)


def test_each_image_gets_the_prediction_that_was_made_for_it(images):
    method = Counter()
    recording = record(images, method)
    logits, features, poses = map(torch.cat, zip(*recording.in_order(7), strict=True))
    torch.testing.assert_close(logits[:, 0], next(images.in_order(50)).mean((1, 2, 3)))
    assert torch.equal(features[::3], 2 * logits[::3]) and torch.equal(poses, 3 * logits)
    # The 30 scored images come in four batches. A fresh copy meets the other 20 in three.
    assert logits[:30, 1].long().bincount().tolist() == [8, 8, 7, 7]
    assert logits[30:, 1].long().bincount().tolist() == [7, 7, 6]
    assert (recording.adapted.seen, method.seen) == (4, 0)


def test_the_seed_alone_orders_the_scored_images(images):
    first, again, other = (record(images, seed=seed).logits[:30, 1] for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist() != sorted(other.tolist())


@pytest.mark.parametrize(
    "cheat",
    [
        lambda honest, batches: honest(iter(list(batches))),
        lambda honest, batches: iter(list(honest(batches))),
        lambda honest, batches: honest(iter([next(batches)])),
        lambda honest, batches: honest(batch[:2] for batch in batches),
    ],
    ids=["reads ahead", "answers late", "stops early", "skips images"],
)
def test_a_method_must_answer_each_batch_before_it_sees_the_next(images, cheat):
    class Cheat(Counter):
        def predict_online(self, batches):
            return cheat(super().predict_online, batches)

    with pytest.raises(RuntimeError, match="one prediction per batch"):
        record(images, Cheat())


def test_the_copy_of_a_compiled_method_runs_its_own_backbone(task, images):
    method = Training(task.spec("tent", backbone="resnet8"), task.data_dir, ONE_THREAD).method
    expected = record(images, method).adapted.state_dict()
    with patch.object(torch, "compile", lambda eager, **_: eager):
        compile_backbones(method, "kernels")
    torch.testing.assert_close(record(images, method).adapted.state_dict(), expected)


def test_training_is_source_onlys_and_only_the_last_evaluation_adapts(task):
    tent = train(task.spec("tent", eval_every=2, **KEYS), task.data_dir)
    plain = train(task.spec("source_only", eval_every=2, bottleneck=8), task.data_dir)
    torch.testing.assert_close(tent.weights(), plain.weights(), atol=0, rtol=0)
    ours, theirs = tent.predictions(), plain.predictions()
    assert torch.equal(ours["source_val"], theirs["source_val"])
    assert [torch.equal(*pair) for pair in zip(ours["target"], theirs["target"], strict=True)] == [
        True,
        False,
    ]
    assert [evaluation.competes for evaluation in tent.history] == [False, True]


def test_label_free_scores_read_the_scored_predictions_whatever_the_devices_batch(task):
    spec = task.spec("tent", **KEYS)
    training = train(spec, task.data_dir)
    scored = Images(training.parts.scored, training.feed.sources[0].images.view)
    logits = online.record(training.method, scored, *np.ones((2, 30), bool), spec.seed).logits
    assert training.predictions()["target"][-1].tolist() == logits.argmax(1).tolist()
    assert training.history[-1].label_free["entropy"] == pytest.approx(label_free.entropy(logits))
    with patch.object(evaluator, "evaluation_batch_size", return_value=3):
        other = train(spec, task.data_dir)
    assert other.history[-1].label_free["entropy"] == training.history[-1].label_free["entropy"]


def test_adabn_tent_and_t3a_replay_one_source_stage(task, tmp_path):
    specs = [task.spec(name, bottleneck=8) for name in ("adabn", "tent", "t3a", "adabn")]
    [stage] = {shared_stage(find_method(spec.method), spec, 1) for spec in specs}
    with ONE_THREAD.configured(deterministic=False):
        donor, *others = (Training(spec, task.data_dir, ONE_THREAD) for spec in specs)
        storing = SharedTraining(Folder(tmp_path), stage, donor)
        for _ in donor.run(storing.store_step):
            storing.store_end()
        assert all(SharedTraining(Folder(tmp_path), stage, other).replay() for other in others)
    for other in others:
        torch.testing.assert_close(
            other.kept, train(other.spec, task.data_dir).kept, atol=0, rtol=0
        )


@pytest.mark.parametrize("name", ["tent", pytest.param("t3a", marks=pytest.mark.slow)])
def test_predict_and_export_use_the_model_after_the_last_batch(name, quickstart_data, tmp_path):
    keys = {"steps": 4, "batch_size": 4, "eval_every": 4, "protocol": "tuning"}
    grid, workspace = load_grid(None, [name], ["quickstart"], assignments=keys), Workspace(tmp_path)
    *_, planned = finish_grid(grid, workspace, quickstart_data).trials
    trained, training = (
        load_trained(workspace, planned.spec.id),
        train(planned.spec, quickstart_data),
    )
    stored = trained.classifier.head.method.state_dict()
    torch.testing.assert_close(stored, training.evaluator.adapted.state_dict(), check_stride=False)
    assert not all(map(torch.equal, stored.values(), training.weights().values()))
    assert "adapts no further" in trained.warnings[0]

    pixels = torch.randint(256, (5, 3, 28, 28), generator=torch.Generator().manual_seed(0)).byte()
    exported = torch.export.load(io.BytesIO(to_pt2(trained))).module()
    torch.testing.assert_close(exported(pixels[:1]), trained.classifier(pixels)[:1])


def test_the_setting_needs_the_hook(tmp_path):
    (file := tmp_path / "idle.py").write_text(
        "from dabench.methods import Method\nclass Idle(Method):\n    name = 'idle'\n"
    )
    with pytest.raises(InputError, match="extends OnlineMethod"):
        check_method("idle", (read_plugin(file),), {"setting": "test_time"})
