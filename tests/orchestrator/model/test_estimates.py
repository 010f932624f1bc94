"""Estimates from a sample of labels, against populations whose truth is known."""

import numpy as np
import pytest
from scipy.special import softmax

from dabench.orchestrator.verdict.calibration import confidences, find_threshold, fit_temperature
from dabench.orchestrator.verdict.sampling import Design

IMAGES = 1000
DIFFER = np.arange(IMAGES) < 100
OURS = ~np.isin(np.arange(IMAGES), [*range(30), *range(900, IMAGES)])  # 87% right
THEIRS = np.where(DIFFER, np.arange(IMAGES) < 20, OURS)  # 82% right


def samples(count, contested, repeats=150):
    for seed in range(repeats):
        rows = np.random.RandomState(seed).permutation(IMAGES)
        listed = Design.of(rows, contested[rows]).listed[:count]
        yield Design.of(rows, DIFFER[rows]).sample(listed)


def gains(count, contested):
    found = samples(count, contested)
    return np.array([s.gain(OURS[s.rows], THEIRS[s.rows], DIFFER[s.design.rows]) for s in found])


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr("dabench.orchestrator.verdict.sampling.DRAWS", 1000)


@pytest.mark.parametrize("count", [50, 300])
def test_the_estimates_are_unbiased_and_their_intervals_hold_the_truth(count):
    is_it, predicted = np.arange(IMAGES) % 500 < 60, np.arange(IMAGES) % 500 < 40
    drawn = [*samples(count, DIFFER)]
    accuracies = np.array([s.accuracy(OURS[s.rows]) for s in drawn])
    shares = np.array([s.share(is_it[s.rows], predicted[s.design.rows]) for s in drawn])
    for found, truth in (accuracies, 87), (gains(count, DIFFER), 5), (shares, 12):
        assert found[:, 0].mean() == pytest.approx(truth, abs=1)
        assert np.mean((found[:, 1] <= truth) & (truth <= found[:, 2])) >= 0.92


def test_labelling_contested_images_more_than_halves_a_gains_interval():
    chosen, random = (np.diff(gains(50, c)[:, 1:]).mean() for c in (DIFFER, DIFFER & False))
    assert chosen < random / 2


def test_a_list_without_strata_is_scored_as_a_plain_sample():
    for sample in samples(50, DIFFER & False, repeats=20):
        assert not sample.is_stratified and not sample.skipped
        assert sample.accuracy(OURS[sample.rows])[0] == 2 * OURS[sample.rows].sum()


def test_the_temperature_undoes_overconfidence_and_the_threshold_keeps_its_word():
    random = np.random.default_rng(0)
    logits = 4 * random.normal(size=(4000, 5))
    right = (logits + random.gumbel(size=logits.shape)).argmax(1) == logits.argmax(1)
    overconfident, weights = softmax(3 * logits, axis=1), np.full(2000, 1 / 2000)
    temperature = fit_temperature(overconfident[:2000], right[:2000], weights)
    assert temperature == pytest.approx(3, rel=0.15)
    sure = confidences(overconfident, temperature)
    found = find_threshold(sure, sure[:2000], right[:2000], weights)
    accepted = sure[2000:] > found.confidence
    assert right[2000:][accepted].mean() == pytest.approx(0.95, abs=0.015)
    assert 100 * accepted.mean() == pytest.approx(found.share, abs=2)
    assert (
        find_threshold(sure, sure[:2000], right[:2000] & (np.arange(2000) % 5 > 0), weights) is None
    )
