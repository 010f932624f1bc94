"""DDC, DAN, Deep CORAL and domain confusion."""

import math
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist

from support.bare_methods import EACH, agree, batch_at, build, gradient, reached

BATCH = batch_at(2)
IMAGES = BATCH.source.images, BATCH.target


def through(network, images=IMAGES):
    return [network(part).detach().numpy() for part in images]


def mean_gap(s, t):
    return (s.mean(0) - t.mean(0)) ** 2


def covariance_gap(s, t):
    return (np.cov(s.T) - np.cov(t.T)) ** 2


def kernel(a, b, gammas):
    return sum(np.exp(-gamma * cdist(a, b, "sqeuclidean")) for gamma in gammas)


def median_gammas(s, t):
    gaps = np.sort(pdist(np.vstack([s, t]), "sqeuclidean"))
    return 1 / (2 * gaps[(len(gaps) - 1) // 2] * np.array([1 / 8, 1 / 4, 1 / 2, 1, 2]))


def squared_mmd(s, t, gammas=None):
    g = median_gammas(s, t) if gammas is None else gammas
    return kernel(s, s, g).mean() + kernel(t, t, g).mean() - 2 * kernel(s, t, g).mean()


def linear_mmd(s, t):
    g = median_gammas(s, t)
    pairs = [
        (s[::2], s[1::2], 1),
        (t[::2], t[1::2], 1),
        (s[::2], t[1::2], -1),
        (s[1::2], t[::2], -1),
    ]
    return sum(sign * kernel(a, b, g).diagonal().mean() for a, b, sign in pairs)


def domainbed_mmd(s, t):
    return squared_mmd(s, t, [0.001, 0.01, 0.1, 1, 10, 100, 1000])


def domainbed_coral(s, t):
    return mean_gap(s, t).mean() + covariance_gap(s, t).mean()


@pytest.mark.parametrize(
    ("name", "keys", "distance"),
    [
        ("ddc", {}, lambda s, t: mean_gap(s, t).sum()),
        ("coral", {"form": "paper"}, lambda s, t: covariance_gap(s, t).sum() / (4 * 100**2)),
        ("coral", {"form": "domainbed"}, domainbed_coral),
        ("dan", {"kernels": "median"}, squared_mmd),
        ("dan", {"kernels": "domainbed"}, domainbed_mmd),
        ("dan", {"kernels": "median", "estimator": "linear"}, linear_mmd),
    ],
)
def test_a_distance_equals_its_definition_times_the_rising_weight(name, keys, distance):
    method = build(name, distance_weight=3.0, ramp=1.0, **keys)
    loss = method.step_losses(BATCH)["distance"]
    assert agree(loss, 3 * math.tanh(5 * 0.2) * distance(*through(method.encoder)))
    assert reached(loss, method) == {"encoder"}


def test_dan_can_align_each_fully_connected_layer_and_the_logits():
    method = build("dan", layers="dense", bottleneck=8, bottleneck_norm=False, ramp=0)
    encoder = method.encoder
    layers = [lambda x: encoder.dense(encoder.convolve(x)), encoder]
    layers.append(lambda x: method.head(encoder(x)).logits)
    expected = sum(squared_mmd(*through(layer)) for layer in layers)
    assert agree(method.step_losses(BATCH)["distance"], expected)


@pytest.mark.parametrize(
    ("name", "keys", "distance"),
    [("coral", {}, domainbed_coral), ("dan", {"kernels": "domainbed"}, domainbed_mmd)],
)
def test_dg_averages_over_the_pairs_of_sources(name, keys, distance):
    method, batch = build(name, 3, setting="dg", ramp=0, **keys), batch_at(0, 3, target=False)
    domains = through(method.encoder, batch.source.images.split(EACH))
    expected = np.mean([distance(*pair) for pair in combinations(domains, 2)])
    assert agree(method.step_losses(batch)["distance"], expected)


def test_separate_passes_reach_the_bottlenecks_batch_norm():
    method = build("coral", passes="separate", bottleneck=8, ramp=0)
    assert agree(method.step_losses(BATCH)["distance"], domainbed_coral(*through(method.encoder)))


def test_the_warm_up_has_the_task_loss_alone():
    method = build("dan", warm_up=0.3)
    assert [len(method.step_losses(batch_at(step))) for step in (2, 3)] == [1, 2]


def test_confusion_trains_the_encoder_to_leave_the_discriminator_undecided():
    method = build("confusion", max_lambda=3.0, ramp=1.0)
    losses = method.step_losses(BATCH)
    d = method.discriminator(method.encoder(torch.cat(IMAGES))).sigmoid()
    expected = 3 * math.tanh(5 * 0.2) * -(d.log() / 2 + (1 - d).log() / 2).mean()
    assert agree(losses["confusion"], expected)
    assert agree(gradient(losses["confusion"], method.encoder), gradient(expected, method.encoder))
    assert agree(losses["discriminator"], -torch.cat([1 - d[:EACH], d[EACH:]]).log().mean())
    assert reached(losses["confusion"], method) == {"encoder"}
    assert reached(losses["discriminator"], method) == {"discriminator"}
