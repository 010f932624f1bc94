"""SHOT and AaD, against definitions that are written out image by image."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch import nn
from torch.distributions import Categorical

from dabench.methods import Problem, find_method
from dabench.methods.registry import settings_class
from dabench.methods.source_free.shot import SHOT
from dabench.orchestrator.checks.invariants import check_method
from dabench.orchestrator.trial.loop import ONE_THREAD, Training
from support.bare_methods import CLASSES, SIDE, agree, batch_at, gradient, noise, reached
from support.trials import plan_trial

P = torch.tensor([[0.9, 0.1], [0.4, 0.6]], dtype=torch.float64)
Q = torch.tensor([[0.7, 0.3], [0.5, 0.5]], dtype=torch.float64)
IMAGES = noise(40, 3, SIDE, SIDE).mul(9).sigmoid()
DATA = SimpleNamespace(target=lambda: IMAGES.split(16))


def build(name, classes=CLASSES, images=40, **keys):
    """Its target stage takes steps 10 to 19. Its predictions are confident, and they vary."""
    kind = find_method(name)
    torch.manual_seed(0)
    settings = settings_class(kind)(backbone="dann_mnist", **keys)
    method = kind(settings, Problem(classes, 3, SIDE, 20, target_images=images)).double()
    last = method.head.classifier[-1]
    last.weight.data *= 100
    last.bias.data -= method.predict(IMAGES, "target").logits.mean(0).detach()
    return method


def on_logits(method):
    """The method then takes each image to be its own features and logits."""
    method.encoder, method.head.classifier = nn.Identity(), nn.Identity()
    return method


def batch_of(images, rows, step=10):
    return replace(batch_at(step), unlabelled=images, target_rows=torch.tensor(rows))


def test_shot_im_gives_the_worked_example():
    losses = on_logits(build("shot", classes=2, beta=0.0)).step_losses(batch_of(P.log(), [0, 1]))
    assert {name: round(loss.item(), 4) for name, loss in losses.items()} == {
        "entropy": 0.4990,
        "diversity": -0.6474,
    }


def test_shots_loss_is_the_papers_and_leaves_the_head_alone():
    method, rows = build("shot", beta=0.3), [7, 3, 30, 12, 5]
    method.pseudo_labels.copy_(torch.arange(40) % CLASSES)
    found = sum(method.step_losses(batch_of(IMAGES[rows], rows)).values())

    p = method.predict(IMAGES[rows], "target").logits.softmax(1)
    wrong = -sum(p[i, row % CLASSES].log() for i, row in enumerate(rows)) / len(rows)
    expected = Categorical(p).entropy().mean() - Categorical(p.mean(0)).entropy() + 0.3 * wrong
    assert agree(found, expected)
    assert agree(gradient(found, method.encoder), gradient(expected, method.encoder))
    assert reached(found, method) == {"encoder"}


@pytest.mark.parametrize("unpredicted", [False, True])
def test_shot_labels_each_image_by_the_nearest_centroid_of_a_predicted_class(unpredicted):
    method = build("shot")
    method.head.classifier[-1].bias.data[0] -= 9 * unpredicted
    method.label(DATA)

    output = method.predict(IMAGES, "target")
    f = np.c_[output.features.detach().numpy(), np.ones(40)]
    f /= np.linalg.norm(f, axis=1, keepdims=True)
    p = output.logits.softmax(1).detach().numpy()
    used = np.unique(p.argmax(1))
    assert len(used) == CLASSES - unpredicted
    first = used[cdist(f, (p.T @ f / p.sum(0)[:, None])[used], "cosine").argmin(1)]
    second = used[cdist(f, [f[first == k].mean(0) for k in used], "cosine").argmin(1)]
    assert method.pseudo_labels.tolist() == second.tolist() != p.argmax(1).tolist()


@pytest.mark.parametrize(("epochs", "expected"), [(1.0, [15]), (0.5, [13, 16, 19]), (2.0, [])])
def test_shot_labels_anew_after_each_period_but_not_after_the_last_step(epochs, expected):
    method, labelled = build("shot", relabel_epochs=epochs), []
    for step in range(10, 20):
        data = SimpleNamespace(target=lambda taken=step + 1: labelled.append(taken) or [IMAGES])
        method.label_when_due(batch_of(IMAGES[:8], range(8), step), data)
    assert labelled == expected


def test_shot_im_makes_no_pass_over_the_target():
    _, target = SHOT.plan_stages(settings_class(SHOT)(beta=0.0), 20)
    assert (target.begin, target.after_step) == (None, None)


def test_aad_gives_the_worked_example():
    method = on_logits(build("aad", classes=2, images=4, neighbours=1))
    method.feature_bank = nn.functional.normalize(P.log()).repeat(2, 1)
    method.prediction_bank[2:] = Q
    losses = method.step_losses(batch_of(P.log(), [0, 1]))
    assert [loss.item() for loss in losses.values()] == pytest.approx([-0.58, 0.42])


def test_aads_loss_is_the_papers_with_the_batch_written_into_the_banks():
    method, rows = build("aad", neighbours=3, beta=2.0), [7, 3, 30, 12, 5]
    method.fill_banks(DATA)
    changed = IMAGES[rows] ** 2  # as an augmentation would
    found = sum(method.step_losses(batch_of(changed, rows, step=14)).values())

    latest = IMAGES.index_put((torch.tensor(rows),), changed)
    logits, features, _ = method.predict(latest, "target")
    p, distances = logits.softmax(1), cdist(features.detach(), features.detach(), "cosine")
    terms = [-p[i] @ p[j].detach() for i in rows for j in distances[i].argsort()[1:4]]
    terms += [(1 + 10 * 0.4) ** -2 * p[i] @ p[m] for i in rows for m in rows if m != i]
    expected = sum(terms) / len(rows)
    assert agree(found, expected) and agree(gradient(found, method), gradient(expected, method))
    assert reached(found, method) == {"encoder", "head"}


def test_aad_takes_all_other_images_where_the_target_has_too_few():
    method = build("aad", images=3, neighbours=5)
    near = method.neighbours(torch.tensor([1]), noise(1, method.encoder.width), noise(1, CLASSES))
    assert sorted(near[0].tolist()) == [0, 2]


@pytest.mark.parametrize("name", ["shot", "aad"])
def test_the_target_stage_runs_the_whole_schedule_at_its_own_rate(name):
    method = build(name, lr_schedule="cosine", target_lr_ratio=0.25)
    factors = [method.lr_factor(step) for step in (0, 5, 10, 15)]
    assert factors == pytest.approx([1, 0.5, 0.25, 0.125])


def test_shots_head_stays_the_sources_even_with_weight_decay(quickstart_data):
    spec = plan_trial(quickstart_data, "shot", weight_decay=0.1)
    training, weights = Training(spec, quickstart_data, ONE_THREAD), []
    for _ in range(4):
        training.take_step()
        weights.append(training.weights())
    moved = {name for name, value in weights[1].items() if not torch.equal(value, weights[3][name])}
    assert {name.partition(".")[0] for name in moved} == {"encoder", "pseudo_labels"}


def test_shot_resumes_between_two_labellings(monkeypatch):
    """With its default period, the check's three target steps would never label anew."""
    monkeypatch.setattr("dabench.orchestrator.trial.label_free.ITERATIONS", 1)
    findings = check_method("shot", keys={"relabel_epochs": 0.2})
    assert {finding.status for finding in findings} == {"holds"}
