import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from dabench.orchestrator.leaderboard.inference import Paired, bootstrap


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(-500, 500), min_size=2, max_size=8, unique=True))
def test_the_interval_over_seeds_is_scipys_t_interval(tenths):
    differences = [tenth / 10 for tenth in tenths]
    expected = stats.ttest_1samp(differences, 0).confidence_interval(0.95)
    assert Paired.of(differences).interval() == pytest.approx(tuple(expected), abs=1e-6)
    assert Paired.of(differences).p_value == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_one_seed_has_a_mean_and_no_interval():
    paired = Paired.of([2.5])
    assert paired.mean == 2.5
    assert all(map(math.isnan, paired.interval()))
    assert math.isnan(paired.p_value)


@pytest.mark.parametrize("seeds", [3, 5])
def test_the_interval_over_seeds_covers_the_true_gain_95_times_in_100(seeds):
    draws = np.random.default_rng(seeds).normal(3, 2, (10_000, seeds))
    intervals = [Paired.of(draw).interval() for draw in draws.tolist()]
    covered = np.mean([low <= 3 <= high for low, high in intervals])
    print(f"{seeds} seeds: {covered:.1%}")
    assert covered == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("seeds", [3, 5])
def test_the_interval_over_images_covers_the_true_gain_95_times_in_100(seeds):
    """Fixed models, which find the same images hard, are scored on new draws of 300 images."""
    random = np.random.default_rng(seeds)
    hardness = random.normal(size=50_000)
    ours, theirs = (hardness + random.normal(size=(seeds, 50_000)) < skill for skill in (1.0, 0.7))
    gained = ours.sum(0) - theirs.sum(0)
    truth = 100 * gained.mean() / seeds
    samples = (random.choice(gained, 300) for _ in range(1000))
    intervals = [bootstrap(sample, np.full(300, seeds), np.zeros(300)) for sample in samples]
    covered = np.mean([low <= truth <= high for low, high in intervals])
    print(f"{seeds} seeds: {covered:.1%}")
    assert covered == pytest.approx(0.95, abs=0.02)


def test_the_bootstrap_agrees_with_scipys_resampling_of_every_image():
    random = np.random.default_rng(0)
    scored = random.integers(1, 4, 400)
    gained = random.binomial(scored, 0.8) - random.binomial(scored, 0.6)
    expected = stats.bootstrap(
        (gained, scored),
        lambda gained, scored, axis: 100 * gained.sum(axis) / scored.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=4000,
        random_state=0,
    ).confidence_interval
    assert bootstrap(gained, scored, np.zeros(400)) == pytest.approx(tuple(expected), abs=0.5)


def test_a_small_class_counts_as_much_as_a_large_one_in_a_stratified_bootstrap():
    classes = np.repeat([0, 1], [10, 990])
    assert bootstrap(1 - classes, np.ones(1000, int), classes) == (50, 50)
