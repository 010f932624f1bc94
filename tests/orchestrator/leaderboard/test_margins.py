from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from dabench.orchestrator.leaderboard.margins import Margins, dunnett
from dabench.orchestrator.leaderboard.ranking import rank


@pytest.mark.parametrize("rows, seeds", [(3, 2), (8, 3), (20, 5)])
def test_the_critical_value_is_that_of_scipys_dunnett_test(rows, seeds):
    control, *others = samples = np.random.default_rng(0).normal(size=(rows, seeds))
    low, high = stats.dunnett(*others, control=control, random_state=0).confidence_interval()
    stderr = np.sqrt(2 * samples.var(1, ddof=1).mean() / seeds)
    expected = (high[0] - low[0]) / 2 / stderr
    assert dunnett(rows - 1, rows * (seeds - 1)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_two_rows_get_the_paired_t_test(seeds):
    scores = np.random.default_rng(seeds).normal(size=(2, seeds))
    low, high = stats.ttest_rel(*scores).confidence_interval()
    assert Margins.of(scores).between[0, 1] == pytest.approx((high - low) / 2, rel=1e-3)


def test_the_pool_is_a_two_way_analysis_of_variance_without_the_noisy_row():
    random = np.random.default_rng(0)
    quiet = random.normal(size=(6, 4)) + random.normal(0, 10, 4) + random.normal(0, 10, (6, 1))
    residuals = quiet - quiet.mean(0) - quiet.mean(1, keepdims=True) + quiet.mean()
    margins = Margins.of(np.vstack([[0, 90, 0, 90], quiet]))
    assert (margins.pool, margins.pooled) == (6, pytest.approx(np.square(residuals).sum() / 15))


def test_the_seeds_to_separate_give_about_80_percent_power():
    margins = Margins(3, 4, 1.0, np.zeros(4))
    seeds, random = margins.seeds_to_separate(0, 1, 1.0), np.random.default_rng(0)
    draws = random.normal([[1], [0], [0], [0]], 1, (500, 4, seeds))
    shown = [draw[0].mean() - draw[1].mean() > Margins.of(draw).between[0, 1] for draw in draws]
    assert np.mean(shown) == pytest.approx(0.8, abs=0.06)
    assert margins.seeds_to_separate(0, 1, 0.01) is None


@pytest.mark.parametrize("grids", [300, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("noisiest", [1, 3, 10])
def test_three_seeds_find_a_gap_of_5_and_spare_a_best_row_95_times_in_100(grid, noisiest, grids):
    """Eight rows have a seed deviation of 1, but for the last."""
    for index in range(8):
        grid.row(f"method{index}", [50] * 3)
    tables, random = grid.tables(), np.random.default_rng(noisiest)
    scores = [standing.score for standing in tables.standings()]

    def called_worse(means):
        draws = random.normal(means, [1] * 7 + [noisiest], (3, 8)) + random.normal(size=(3, 1))
        drawn = [
            replace(score, by_seed=dict(enumerate(draw)))
            for score, draw in zip(scores, draws.T.tolist(), strict=True)
        ]
        return [not s.mark for s in rank(drawn, [], tables.grid.entries, tables.results)]

    found = np.mean([called_worse([75] + [70] * 7)[1:7] for _ in range(grids)])
    wronged = np.mean([called_worse([70] * 8) for _ in range(grids)], axis=0).max()
    print(f"deviation {noisiest}: found {found:.1%}, wronged {wronged:.1%}")
    allowance = 0.025 * (grids < 1000)  # twice the standard error of so few grids
    assert found >= 0.95 - allowance and 0 < wronged <= 0.05 + allowance
