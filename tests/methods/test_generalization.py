"""The generalization methods against independent definitions, in value and gradient."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Beta, Normal
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from dabench.methods import Batch, Labelled, Optimizer
from dabench.methods.compatibility import refusal
from dabench.methods.generalization.irm import squared_slope
from dabench.methods.generalization.miro import with_maps
from dabench.methods.generalization.mixstyle import mix_styles
from dabench.methods.networks.encoder import Encoder
from dabench.methods.networks.heads import Prediction
from dabench.methods.optimizer import total_of
from support.bare_methods import STEPS, agree, batch_at, build, gradient, noise, reached

SOURCES = 3


def three_sources(step, **keys):
    return replace(batch_at(step, SOURCES, target=False, **keys), source_domains=SOURCES)


def logits_of(method, images):
    return method.head(method.encoder(images)).logits


def risks_of(method, batch):
    return [F.cross_entropy(logits_of(method, s.images), s.labels) for s in batch.sources]


def assert_same_loss(method, losses, expected):
    found = sum(term for term in losses.values() if term.requires_grad)
    assert agree(found, expected)
    assert agree(gradient(found, method), gradient(expected, method))


class Logits(nn.Module):
    def forward(self, features):
        return Prediction(features, features)


def on_probabilities(name, rows, labels, **keys):
    """A method whose 'images' are its logits, and a batch with one image per source."""
    method, logits = build(name, len(rows), **keys), torch.tensor(rows).double().log()
    method.encoder, method.head = nn.Identity(), Logits()
    source = Labelled(logits.requires_grad_(), torch.tensor(labels))
    return method, Batch(STEPS - 1, None, source, source_domains=len(rows))


@pytest.mark.parametrize(("step", "weight"), [(1, 1), (2, 300)])
def test_irm_is_the_squared_gradient_at_a_dummy_classifier(step, weight):
    method, batch = build("irm", SOURCES, warm_up=0.2, penalty_weight=300), three_sources(step)
    penalties = []
    for source in batch.sources:
        scale = torch.ones((), dtype=torch.float64, requires_grad=True)
        logits = scale * logits_of(method, source.images)
        halves = (F.cross_entropy(logits[i::2], source.labels[i::2]) for i in (0, 1))
        even, odd = (torch.autograd.grad(half, scale, create_graph=True)[0] for half in halves)
        penalties.append(even * odd)
    losses, penalty = method.step_losses(batch), weight * sum(penalties) / SOURCES
    assert_same_loss(method, {"penalty": losses["penalty"]}, penalty)
    assert_same_loss(method, losses, sum(risks_of(method, batch)) / SOURCES + penalty)


@pytest.mark.parametrize(("step", "weight"), [(0, 1), (1, 10)])
def test_vrex_is_the_variance_of_the_risks(step, weight):
    method, batch = build("vrex", SOURCES), three_sources(step)
    risks = risks_of(method, batch)
    mean = sum(risks) / SOURCES
    losses, penalty = (
        method.step_losses(batch),
        weight * sum((r - mean) ** 2 for r in risks) / SOURCES,
    )
    assert_same_loss(method, {"penalty": losses["penalty"]}, penalty)
    assert_same_loss(method, losses, mean + penalty)


def test_a_penalty_resets_the_optimiser_when_it_rises_and_shortens_only_sgds_steps():
    adam, sgd = (build("irm", SOURCES, warm_up=0.3, optimizer=kind) for kind in ("adam", "sgd"))
    spans = adam.stage_timeline.spans
    assert [span.start for span in spans if span.stage.resets_optimizer] == [3]
    assert adam.warm_up_steps == 3
    assert [method.lr_factor(step) for method in (adam, sgd) for step in (2, 3)] == [1, 1, 1, 0.01]
    endless = build("irm", SOURCES, warm_up=1.5)
    assert (endless.penalty_weight(STEPS - 1), endless.warm_up_steps) == (1, 0)


def test_groupdro_carries_its_weights_from_step_to_step():
    method, q = build("groupdro", SOURCES, eta=20.0), np.ones(SOURCES)
    for batch in map(three_sources, range(3)):
        risks = risks_of(method, batch)
        q *= np.exp(20 * np.array([risk.item() for risk in risks]))
        q /= q.sum()
        assert_same_loss(method, method.step_losses(batch), sum(map(torch.mul, risks, q.tolist())))
    assert q.max() - q.min() > 0.01


def test_mixup_is_the_cross_entropy_of_blended_labels_around_a_ring():
    method, batch = build("mixup", SOURCES, mixup_alpha=2.0), three_sources(0)
    labels = torch.randint(3, batch.source.labels.shape)  # other labels in each source
    batch = replace(batch, source=replace(batch.source, labels=labels))
    torch.manual_seed(1)
    order, shares = torch.randperm(SOURCES), Beta(2.0, 2.0).sample((SOURCES,)).double()
    expected = 0
    for i, a in enumerate(shares):
        first, second = batch.sources[order[i]], batch.sources[order[(i + 1) % SOURCES]]
        soft = torch.lerp(*(F.one_hot(s.labels, 3).double() for s in (second, first)), a)
        logits = logits_of(method, torch.lerp(second.images, first.images, a))
        expected += F.cross_entropy(logits, soft) / SOURCES
    torch.manual_seed(1)
    assert_same_loss(method, method.step_losses(batch), expected)


def test_the_worked_examples_of_irm_vrex_groupdro_and_mixup(monkeypatch):
    logits = torch.tensor([[0.9, 0.1], [0.4, 0.6]]).log()
    assert squared_slope(logits, torch.tensor([0, 1])).item() == pytest.approx(0.0356, abs=5e-5)

    rows = [[math.exp(-loss), 1 - math.exp(-loss)] for loss in (0.2, 0.6)]
    method, batch = on_probabilities("vrex", rows, [0, 0], penalty_weight=1.0)
    assert method.step_losses(batch)["penalty"].item() == pytest.approx(0.04)
    method, batch = on_probabilities("groupdro", rows, [0, 0], eta=1.0)
    found = {name: value.item() for name, value in method.step_losses(batch).items()}
    assert found == pytest.approx({"class": 0.4395, "largest_q": 0.5987}, abs=5e-5)

    method, batch = on_probabilities("mixup", [[0.9, 0.1]] * 2, [0, 1])
    monkeypatch.setattr(torch, "randperm", torch.arange)
    monkeypatch.setattr(Beta, "sample", lambda *_: torch.tensor([0.3, 0.7]))  # 0.3 of label 0
    assert method.step_losses(batch)["class"].item() == pytest.approx(1.6434, abs=5e-5)


@pytest.mark.parametrize("name", ["irm", "vrex", "groupdro", "mixup"])
def test_a_method_that_compares_sources_needs_two_and_trains_poses(name):
    method = build(name, SOURCES, pose=True)
    assert "at least 2 source domains" in refusal(type(method), method.settings, 1, 16, STEPS)
    assert gradient(
        total_of(method.step_losses(three_sources(0, pose=True))), method.head.pose
    ).any()


def test_mixstyle_blends_detached_statistics_after_the_first_two_stages():
    method, batch = build("mixstyle", backbone="resnet8", mix_probability=1.0), batch_at(0)

    def blend(layer, inputs, x):
        torch.rand(())  # the coin
        a, other = Beta(0.1, 0.1).sample((len(x), 1, 1, 1)), torch.randperm(len(x))
        mu = x.mean((2, 3), keepdim=True).detach()
        sigma = (x.var((2, 3), keepdim=True).detach() + 1e-6).sqrt()
        mixed_mu, mixed_sigma = (v * a + v[other] * (1 - a) for v in (mu, sigma))
        return (x - mu) / sigma * mixed_sigma + mixed_mu

    plain, network = method.source_losses(batch)["class"], method.encoder.network
    torch.manual_seed(1)
    with network.layer1.register_forward_hook(blend), network.layer2.register_forward_hook(blend):
        expected = method.source_losses(batch)["class"]
    torch.manual_seed(1)
    assert_same_loss(method, method.step_losses(batch), expected)
    assert not agree(expected, plain, 1e-4)


def test_mixstyle_mixes_half_of_the_batches_and_has_its_worked_example():
    method, maps = build("mixstyle"), noise(2, 2, 2, 2)
    assert 170 < sum(method.mix(1, maps) is not None for _ in range(400)) < 230
    maps = torch.tensor([[1.0, 2, 3], [3, 6, 9]]).view(2, 1, 1, 3)  # (μ, σ) = (2, 1) and (6, 3)
    mixed = mix_styles(maps, [2, 3], torch.tensor([0.5, 0.5]), torch.tensor([1, 0]))
    assert mixed[0, 0, 0, 2].item() == pytest.approx(6, abs=1e-5)


@pytest.mark.parametrize(("name", "keys"), [("sam", {}), ("sagm", {"matching": 0.2})])
def test_a_sharpness_aware_step_uses_the_gradient_at_the_worst_neighbour(name, keys):
    method = build(name, optimizer="sgd", lr=0.1, rho=0.5, bottleneck=8, **keys)
    start, neighbour = parameters_to_vector(method.parameters()).detach(), deepcopy(method)
    g = gradient(neighbour.source_losses(batch := batch_at(0))["class"], neighbour)
    statistics = deepcopy(list(neighbour.buffers()))
    vector_to_parameters(
        start + 0.5 * g / g.norm() - keys.get("matching", 0) * g, neighbour.parameters()
    )
    there = gradient(neighbour.source_losses(batch)["class"], neighbour)

    method.two_passes(batch, Optimizer(method.groups(), method.settings))
    expected = there if name == "sam" else (g + there) / 2
    assert agree(parameters_to_vector(method.parameters()) - start, -0.1 * expected, 1e-5)
    assert not agree(there, g, 0.01)
    torch.testing.assert_close(list(method.buffers()), statistics)


@pytest.mark.parametrize(("name", "expected"), [("sam", 1.05), ("sagm", 1.0245)])
def test_the_worked_example_of_sharpness(name, expected):
    method = build(name, optimizer="sgd", lr=1.0)
    method.theta = nn.Parameter(torch.ones((), dtype=torch.float64))
    method.source_losses = lambda batch: {"square": method.theta**2 / 2}
    method.two_passes(None, Optimizer(method.groups(), method.settings))
    assert 1 - method.theta.item() == pytest.approx(expected)


def resnet_maps(encoder, images):
    """The maps after the stem and after each stage, by running the layers in turn."""
    maps = [(images - encoder.mean) / encoder.std]
    for name, layer in list(encoder.network.named_children())[:-2]:  # up to the pooling
        maps += [layer(maps[-1])] if name.startswith("layer") else [layer(maps.pop())]
    return maps


def test_miro_is_a_gaussian_likelihood_of_the_first_weights_maps():
    method, batch = build("miro", backbone="resnet8", miro_weight=0.3), batch_at(0)
    first = deepcopy(method.encoder).eval().requires_grad_(False)
    for weight in (*method.encoder.parameters(), *method.variances):
        weight.data += 0.1 * noise(*weight.shape)
    expected = method.source_losses(batch)["class"]
    maps = (resnet_maps(encoder, batch.source.images) for encoder in (method.encoder, first))
    for h, h0, raw in zip(*maps, method.variances, strict=True):
        deviation = (raw.exp().log1p() + 1e-5).sqrt()[:, None, None]
        expected += 0.3 * (-Normal(h, deviation).log_prob(h0).mean() - math.log(2 * math.pi) / 2)
    losses = method.train().step_losses(batch)
    assert_same_loss(method, losses, expected)
    assert reached(losses["distance"], method) == {"encoder", "variances"}
    rates = Optimizer(method.groups(), method.settings).inner.param_groups
    assert [group["lr"] for group in rates] == [1e-3, 1e-3, 1e-2]


def test_miros_worked_example():
    method = build("miro", miro_weight=1.0)
    method.encoder.network.features[3].bias.data += 100  # so that the last ReLU passes everything
    method.pretrained.network.load_state_dict(method.encoder.network.state_dict())
    method.encoder.network.features[3].bias.data += 0.2
    first_point = math.log(0.1) / 2  # its maps are equal
    distance = method.step_losses(batch_at(0))["distance"].item()
    assert distance - first_point == pytest.approx(-0.9513, abs=5e-5)


@pytest.mark.parametrize(
    ("backbone", "channels"),
    [
        ("resnet18", [64, 64, 128, 256, 512]),
        ("timm:vit_tiny_patch16_224", [192] * 5),
        ("timm:swin_tiny_patch4_window7_224", [96, 96, 192, 384, 768]),
    ],
)
def test_miro_finds_five_points_and_their_channels(backbone, channels):
    with torch.device("meta"):
        _, maps = with_maps(Encoder(backbone, 3, 224), torch.zeros(1, 3, 224, 224))
    assert [h.shape[-1] for h in maps] == channels


def test_lp_ft_probes_a_backbone_in_evaluation_mode_and_then_trains_it():
    method = build("lp_ft", backbone="resnet8", lr=1e-4, probe_lr=1e-2)
    before, batch = deepcopy(method.state_dict()), batch_at(1)
    losses = method.step_losses(batch)
    torch.testing.assert_close(method.state_dict(), before, atol=0, rtol=0)
    assert method.encoder.training and reached(losses["class"], method) == {"head"}
    features = method.encoder.eval()(batch.source.images).detach()
    expected = F.cross_entropy(method.head(features).logits, batch.source.labels)
    assert_same_loss(method, losses, expected)

    [expected] = risks_of(method.train(), batch := batch_at(2))
    assert_same_loss(method, method.step_losses(batch), expected)
    assert [method.lr_factor(step) for step in (1, 2)] == pytest.approx([100, 1])
    assert method.warm_up_steps == 2
