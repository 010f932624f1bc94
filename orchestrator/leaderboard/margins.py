"""How large a gap between two rows must be before it is more than chance.

This is Hsu's comparison with the best: Dunnett's critical value, on a variance that is pooled over
the rows, with seeds as blocks. Pooling is what lets three seeds show anything. It would wrong a row
that is noisier than the rest, so such a row answers for its own variance.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import special

from dabench.orchestrator.leaderboard.inference import ALPHA

POWER = 0.8
MOST_SEEDS = 1000
PRECISION = 1e-4  # of a critical value


@dataclass(frozen=True)
class Margins:
    seeds: int
    pool: int  # how many rows share the pooled variance
    pooled: float  # the variance of one score, beside what its seed does to every row
    excess: np.ndarray  # each row's variance beyond that

    @classmethod
    def of(cls, scores: np.ndarray) -> Self:
        """From rows × seeds, with two or more of each."""
        rows, seeds = scores.shape
        spreads = (scores[:, None] - scores).var(2, ddof=1)  # of each pair's differences
        in_pool = np.ones(rows, bool)
        while (outlier := _outlier(spreads[in_pool][:, in_pool], seeds)) is not None:
            in_pool[np.flatnonzero(in_pool)[outlier]] = False
        pool, pooled = int(in_pool.sum()), _pooled(spreads[in_pool][:, in_pool])
        against_pool = spreads[:, in_pool].sum(1) / (pool - in_pool)
        return cls(seeds, pool, pooled, (against_pool - 2 * pooled).clip(min=0))

    @cached_property
    def between(self) -> np.ndarray:
        """Rows × rows. A gap ± its margin is its interval."""
        rows, freedom = len(self.excess), self.seeds - 1
        shared = dunnett(rows - 1, (self.pool - 1) * freedom) ** 2 * self.pooled
        student = special.stdtrit(freedom, 1 - ALPHA / 2 / max(rows - self.pool, 1))
        squares = np.maximum(shared, student**2 * self.excess) / self.seeds
        return np.sqrt(squares[:, None] + squares)

    def seeds_to_separate(self, first: int, second: int, gap: float) -> int | None:
        """About the fewest seeds that give the test its POWER, if this gap is the true one."""
        variance = 2 * self.pooled + self.excess[first] + self.excess[second]

        def suffices(seeds: int) -> bool:
            margin = replace(self, seeds=seeds).between[first, second]
            return gap > margin + special.ndtri(POWER) * math.sqrt(variance / seeds)

        seeds = bisect_left(range(MOST_SEEDS + 1), True, lo=2, key=suffices)
        return seeds if seeds <= MOST_SEEDS else None


@cache
def dunnett(comparisons: int, freedom: int) -> float:
    """The two-sided critical value for comparing this many rows with one other."""
    control, weights = np.polynomial.hermite_e.hermegauss(32)
    levels, widths = np.polynomial.legendre.leggauss(64)
    deviations = np.sqrt(special.chdtri(freedom, (levels + 1) / 2) / freedom)[:, None]

    def covers(steps: int) -> bool:
        reach = math.sqrt(2) * steps * PRECISION * deviations
        inside = special.ndtr(control + reach) - special.ndtr(control - reach)
        return widths / 2 @ inside**comparisons @ weights / weights.sum() >= 1 - ALPHA

    return PRECISION * bisect_left(range(round(100 / PRECISION)), True, key=covers)


def _pooled(spreads: np.ndarray) -> float:
    """The residual variance of a two-way analysis of variance."""
    return float(spreads.sum() / (2 * len(spreads) * (len(spreads) - 1)))


def _outlier(spreads: np.ndarray, seeds: int) -> int | None:
    """The noisiest row, if Cochran's test finds it noisier than the others."""
    rows, noisiest = len(spreads), int(spreads.sum(1).argmax())
    if rows < 3:
        return None
    others = _pooled(np.delete(np.delete(spreads, noisiest, 0), noisiest, 1))
    own = (spreads[noisiest].sum() - (rows - 2) * others) / rows
    ratio = special.fdtri(seeds - 1, (rows - 2) * (seeds - 1), 1 - ALPHA / rows)
    return noisiest if own > ratio * others else None
