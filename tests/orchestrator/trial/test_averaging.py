"""Weight averaging: its rules, and in the loop against the weights of a trial without it."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
import pytest
import torch
from torch import nn

from dabench.datasets.prepare.prepare import prepare
from dabench.methods import Method, Settings, SourceStage, Stage, find_method
from dabench.methods.averages import MovingAverage, ValleyAverage
from dabench.orchestrator.checks.check_suite import TASK, check_suite
from dabench.orchestrator.checks.invariants import check_method
from dabench.orchestrator.execution.shared_stages import SharedTraining
from dabench.orchestrator.records import recipes
from dabench.orchestrator.trial.loop import ONE_THREAD, Training, train
from dabench.orchestrator.trial.sharing import shared_stage
from dabench.orchestrator.workspace.storage import Folder
from support.local_methods import registered
from support.trials import plan_trial

NORM = {"bottleneck": 8}  # a bottleneck has batch norm


@dataclass(frozen=True)
class SourceFreeSettings(Settings):
    setting: Literal["source_free"] = "source_free"


class Confident(Method):
    """Takes its own steps on the target, and may have none to take."""

    name = "confident"
    settings: SourceFreeSettings
    source_steps = 2

    @classmethod
    def plan_stages(cls, settings, steps):
        adapting = Stage(update=cls.sharpen, begin=cls.remember, restarts_schedule=True)
        return [SourceStage(cls.source_steps), adapting]

    def sharpen(self, batch, optimizer):
        return optimizer.minimise({"doubt": -self.predict(batch.target, "target").logits.std()})

    def remember(self, data):
        self.began_with = deepcopy(self.state_dict())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    suite, folder = check_suite("plain"), tmp_path_factory.mktemp("averaging")
    with pytest.MonkeyPatch.context() as patch, registered(Confident):
        patch.setattr("dabench.datasets.registry.built_in_suites", lambda: {"check": suite})
        patch.setattr("dabench.orchestrator.trial.label_free.ITERATIONS", 1)
        for domain in suite.domains:
            prepare(suite, domain.name, folder)
        yield folder


def test_sma_is_the_mean_from_its_start():
    average = MovingAverage(Settings(sma_start=0.25), steps=4)
    for step, weight in enumerate([100.0, 1.0, 2.0, 6.0]):
        average.add(step, [torch.tensor(weight)], None)
    assert average.mean().weights == [3]


def swad_of(losses, steps):
    """The mean of the steps' numbers. The rule is rebuilt from its state before each step."""
    settings, measure = Settings(swad_intervals=len(losses)), iter(losses).__next__
    state = ValleyAverage(settings, steps).state_dict()
    for step in range(steps):
        average = ValleyAverage(settings, steps)
        average.load_state_dict(state, torch.device("cpu"))
        average.add(step, [torch.tensor(step).double()], measure)
        state = average.state_dict()
        assert len(average.means) <= 7
    return average.mean().weights[0].item()


def test_swads_worked_example_starts_at_the_third_loss_with_a_threshold_of_0_715():
    first = [1, 0.6, 0.5, 0.55, 0.6]
    assert swad_of([*first, 0.714, *[0.716] * 6, 0.1], 26) == pytest.approx(np.mean(range(4, 12)))
    assert swad_of([3, 2, 1], 6) == 4.5  # the loss is still falling: the last interval


def test_swad_averages_what_a_look_at_the_whole_curve_would():
    random, stopped = np.random.RandomState(0), 0
    for _ in range(60):
        losses = np.exp(random.normal(0, 0.3, 20).cumsum()).tolist()
        starts = [i for i in range(18) if losses[i] <= min(losses[i + 1], losses[i + 2])]
        start, stop = (starts[0], starts[0]) if starts else (19, 20)
        threshold = 1.3 * np.mean(losses[start : start + 3])
        for high, run in groupby(loss > threshold for loss in losses[stop:]):
            if (length := len(list(run))) >= 6 and high:
                stopped += 1
                break
            stop += length
        steps = [step for step in range(50) if start <= step * 20 // 50 < stop]
        assert swad_of(losses, 50) == pytest.approx(np.mean(steps))
    assert 10 < stopped < 50


def plan(folder, method, **keys):
    return plan_trial(
        folder, method, f"check/{TASK}", **{"steps": 6, "backbone": "dann_mnist"} | keys
    )


def path_of(spec, folder):
    """The trial, and its live parameters after each step."""
    training = Training(spec, folder, ONE_THREAD)
    return training, [deepcopy(dict(training.method.named_parameters())) for _ in training.run()]


def assert_is_mean(weights, path):
    for name in path[0]:
        expected = torch.stack([step[name].double() for step in path]).mean(0).float()
        torch.testing.assert_close(weights[name], expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("method", "keys", "first"),
    [
        ("source_only", {"sma_start": 0.3}, 2),
        ("coral", {"warm_up": 0.5}, 4),  # three steps of warm-up, and one that SMA skips
        ("sagm", {}, 1),
        ("confident", {"weight_average": "swad"}, 2),  # it has no validation loss
    ],
)
def test_the_stored_weights_are_the_mean_of_an_undisturbed_path(folder, method, keys, first):
    keys = NORM | {"weight_average": "sma"} | keys
    _, path = path_of(plan(folder, method, **keys | {"weight_average": "none"}), folder)
    training, own = path_of(plan(folder, method, **keys), folder)
    torch.testing.assert_close(own[:-1], path[:-1], atol=0, rtol=0)
    assert_is_mean(training.outputs()["weights-6"], path[first:])


def test_each_evaluation_scores_and_keeps_the_average_so_far(folder):
    _, path = path_of(plan(folder, "source_only", lr=0.05), folder)
    spec = plan(folder, "sma", lr=0.05, sma_start=0, eval_every=4)
    training = Training(spec, folder, ONE_THREAD)
    next(step for step in training.run() if step == 4)
    assert_is_mean(training.kept[4], path[:4])

    def entropy():
        return training.evaluator.evaluate(training.method, 4).label_free["entropy"]

    live = entropy()
    training.method.load_state_dict(training.kept[4])
    assert training.history[0].label_free["entropy"] == entropy() != live


def test_a_trial_that_runs_out_of_patience_ends_with_its_average(folder):
    training = train(plan(folder, "sma", steps=60, patience=2, lr=1e-5, **NORM), folder)
    assert training.step < 60
    torch.testing.assert_close(training.weights(), training.kept[training.step], atol=0, rtol=0)


@pytest.mark.parametrize("method", ["source_only", "dann", "sam", "confident"])
def test_batch_norm_describes_the_average_on_the_images_that_the_method_shows_it(folder, method):
    training = train(plan(folder, method, weight_average="sma", lr=0.02, **NORM), folder)
    encoder, stage = training.method.encoder, training.method.stage_timeline.spans[-1]
    linear, norm, _ = encoder.neck
    inputs = []
    for step in range(stage.start, stage.stop):
        batch = training.feed.batch(step, stage.stage)
        images = [] if method == "confident" else [batch.source.images]
        images += [] if batch.unlabelled is None else [batch.target]
        inputs.append(linear(encoder.dense(encoder.convolve(torch.cat(images)))))
    torch.testing.assert_close(norm.running_mean, torch.stack(inputs).mean(1).mean(0))
    torch.testing.assert_close(norm.running_var, torch.stack(inputs).var(1).mean(0))
    assert norm.momentum == 0.1


def test_frozen_batch_norm_keeps_its_statistics(folder):
    training = train(plan(folder, "swad", backbone="resnet8", freeze_bn=True, steps=2), folder)
    norms = [layer for layer in training.method.modules() if isinstance(layer, nn.BatchNorm2d)]
    assert norms and all(not n.running_mean.any() and n.running_var.eq(1).all() for n in norms)


def test_a_source_stage_that_takes_every_step_is_averaged_before_the_next_begins(folder):
    _, path = path_of(plan(folder, "source_only", steps=2), folder)
    training = train(plan(folder, "confident", steps=2, weight_average="sma", sma_start=0), folder)
    assert_is_mean(training.method.began_with, path)


def test_trials_share_a_source_stage_unless_one_of_them_averages_it(folder):
    def name(steps, weight_average):
        spec = plan(folder, "confident", steps=steps, weight_average=weight_average)
        return shared_stage(Confident, spec, 3).name

    assert name(6, "sma") == name(6, "none") == name(2, "none") != name(2, "sma")


def test_a_replayed_trial_scores_the_same_averages(folder, tmp_path):
    spec = plan(folder, "swad", lr=0.02, **NORM)
    stage, stored = shared_stage(find_method("swad"), spec, 3), Folder(tmp_path)
    first, second = (Training(spec, folder, ONE_THREAD) for _ in range(2))
    storing = SharedTraining(stored, stage, first)
    for _ in first.run(storing.store_step):
        storing.store_end()
    assert SharedTraining(stored, stage, second).replay()
    assert [e.label_free for e in second.history] == [e.label_free for e in first.history]
    torch.testing.assert_close(second.outputs(), first.outputs(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("method", "average"), [("miro", "swad"), pytest.param("adda", "sma", marks=pytest.mark.slow)]
)
def test_a_combination_keeps_every_invariant(folder, method, average):
    findings = check_method(
        method, keys={"weight_average": average, "backbone": "dann_mnist"} | NORM
    )
    assert [finding for finding in findings if finding.status != "holds"] == []


def test_a_gain_names_the_average(folder):
    ours, plain = (plan(folder, "dann", weight_average=kind).hparams for kind in ("sma", "none"))
    assert "weight_average" not in plain  # so no stored trial's id moves
    found = recipes.differences({0: ours}, {0: plain}, recipes.NAMED)
    assert list(map(str, found)) == ["weight_average sma against none"]
