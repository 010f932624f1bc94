"""AdaBN, Tent and T3A, against definitions that use none of their code."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import entropy
from torch import nn
from torch.distributions import Categorical

from dabench.methods import find_method
from dabench.methods.registry import settings_class
from support.bare_methods import CLASSES, SIDE, agree, build, noise

BATCHES = noise(36, 3, SIDE, SIDE).mul(9).sigmoid().split(12)


def moved(method, before):
    return {n for n, value in method.state_dict().items() if not torch.equal(value, before[n])}


def test_adabn_gives_the_worked_example():
    method = build("adabn", bottleneck=1)
    norm = method.encoder.neck[1]
    method.encoder.forward = norm.forward
    method.measure_target(SimpleNamespace(target=lambda: [torch.tensor([[1.0], [3.0]]).double()]))
    assert (norm.running_mean.item(), norm.running_var.item()) == (2, 2)


def test_adabn_averages_the_batches_without_dropout():
    method = build("adabn", backbone="lenet", bottleneck=5)
    method.encoder(BATCHES[0] ** 2)  # as source training would, this moves the statistics
    source = deepcopy(method).eval()
    method.measure_target(SimpleNamespace(target=lambda: BATCHES))

    encoder, norm = source.encoder, method.encoder.neck[1]
    inputs = torch.stack([encoder.neck[0](encoder.dense(encoder.convolve(x))) for x in BATCHES])
    assert agree(norm.running_mean, inputs.mean((0, 1)))
    assert agree(norm.running_var, inputs.var(1).mean(0))
    assert all(map(torch.equal, method.parameters(), source.parameters()))
    before = source.predict(BATCHES[0], "source").logits
    assert not agree(method.eval().predict(BATCHES[0], "target").logits, before, 0.01)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_tent_predicts_with_batch_statistics_and_then_steps_on_the_norms(optimizer):
    keys = {"test_optimizer": optimizer, "test_lr": 0.05, "weight_decay": 0.5}
    method = build("tent", backbone="resnet8", **keys)
    plain = deepcopy(method).train()  # this network has no dropout
    norms = [m for m in plain.modules() if isinstance(m, nn.BatchNorm2d)]
    moving = [p for norm in norms for p in (norm.weight, norm.bias)]
    steps = {
        "adam": torch.optim.Adam(moving, 0.05),
        "sgd": torch.optim.SGD(moving, 0.05, momentum=0.9),
    }[optimizer]
    for norm in norms:
        norm.momentum = None  # PyTorch's mean over all batches

    for images, found in zip(BATCHES, method.eval().predict_online(iter(BATCHES)), strict=True):
        logits = plain.head(plain.encoder(images)).logits
        assert agree(found.logits, logits)
        steps.zero_grad()
        Categorical(logits=logits).entropy().mean().backward()
        steps.step()
    torch.testing.assert_close(method.state_dict(), plain.state_dict())


def test_tent_trains_the_layer_norms_of_a_vit_but_not_of_its_frozen_stages():
    method = build("tent", backbone="timm:test_vit", size=32, frozen_stages=2)
    before, images = deepcopy(method.state_dict()), noise(4, 3, 32, 32).sigmoid()
    norms = {name for name, p in method.named_parameters() if "norm" in name and p.requires_grad}
    list(method.eval().predict_online(iter([images])))
    assert moved(method, before) == norms
    assert "encoder.network.blocks.5.norm1.weight" in norms
    assert "encoder.network.blocks.0.norm1.weight" not in norms


def test_tent_normalises_a_single_image_by_the_stored_statistics():
    method, image = build("tent", bottleneck=4).eval(), BATCHES[0][:1]
    expected = method.predict(image, "target").logits
    [found] = method.predict_online(iter([image]))
    assert agree(found.logits, expected)


VIT = {"backbone": "timm:test_vit"}


@pytest.mark.parametrize(
    ("keys", "able"),
    [
        ({}, set()),
        ({"bottleneck": 8}, {"adabn", "tent"}),
        ({"bottleneck": 8, "bottleneck_norm": False}, set()),
        ({"backbone": "resnet8"}, {"adabn", "tent"}),
        ({"backbone": "resnet8", "frozen_stages": 3}, {"adabn"}),
        ({"backbone": "resnet8", "frozen": True}, set()),
        (VIT, {"tent"}),
        (VIT | {"frozen": True, "bottleneck": 8}, {"adabn", "tent"}),
    ],
)
def test_a_network_with_nothing_to_adapt_is_refused(keys, able):
    kinds = map(find_method, ("adabn", "tent"))
    assert {k.name for k in kinds if not k.objection(settings_class(k)(**keys))} == able


def test_t3a_gives_the_worked_example():
    """The second class's own row is (−1, −1), and (0, 2) joins the first row, (1, 0)."""
    method = build("t3a", backbone="lenet", supports=2)
    method.encoder, last = nn.Identity(), nn.Linear(2, 2, dtype=torch.float64)
    last.load_state_dict({"weight": torch.tensor([[1, 0], [-1, -1]]), "bias": torch.zeros(2)})
    method.head.classifier = nn.Sequential(last)
    list(method.predict_online(iter([torch.tensor([[0.0, 2.0]]).double()])))
    logits = method.predict(torch.tensor([[3.0, 4.0]]).double(), "target").logits
    assert logits[0, 0].item() == pytest.approx(4.950, abs=5e-4)


@pytest.mark.parametrize("supports", [1, 4, 100])
def test_t3a_predicts_by_the_prototypes_of_all_batches_so_far(supports):
    """This backbone's head has a hidden layer, so the supports are that layer's outputs."""
    method = build("t3a", supports=supports).eval().requires_grad_(False)
    *hidden, last = method.head.classifier
    below = nn.Sequential(method.encoder, *hidden)
    last.weight *= 100
    last.bias -= last(below(torch.cat(BATCHES))).mean(0)
    weight, bias = last.weight.numpy().copy(), last.bias.numpy().copy()

    seen = list(weight)
    for images, found in zip(BATCHES, method.predict_online(iter(BATCHES)), strict=True):
        seen += list(features := below(images).numpy())
        p = F.softmax(torch.tensor(np.array(seen) @ weight.T + bias), 1).numpy()
        prototypes = []
        for k in range(CLASSES):
            own = sorted(np.flatnonzero(p.argmax(1) == k), key=lambda i: entropy(p[i]))
            total = sum(seen[i] / np.linalg.norm(seen[i]) for i in own[:supports])
            prototypes.append(total / np.linalg.norm(total))
        assert agree(found.logits, features @ np.array(prototypes).T)
