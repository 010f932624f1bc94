"""Intervals and tests, on plain numbers. `docs/leaderboard.md` states each method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
from scipy import special  # scipy.stats has the same distributions, and takes a second to import

ALPHA = 0.05
RESAMPLES = 2000


class Interval(NamedTuple):
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class Paired:
    """The differences between two rows, one per seed."""

    count: int = 0
    mean: float = math.nan
    deviation: float = math.nan  # their standard deviation, which needs two seeds

    @classmethod
    def of(cls, differences: Sequence[float]) -> Self:
        count = len(differences)
        if count < 2:
            return cls(count, *differences)
        mean = fmean(differences)
        squares = math.fsum((difference - mean) ** 2 for difference in differences)
        return cls(count, mean, math.sqrt(squares / (count - 1)))

    def interval(self) -> Interval:
        """Student's t interval for the mean."""
        if self.count < 2:
            return Interval()
        half_width = float(special.stdtrit(self.count - 1, 1 - ALPHA / 2)) * self.stderr
        return Interval(self.mean - half_width, self.mean + half_width)

    @property
    def stderr(self) -> float:
        return self.deviation / math.sqrt(self.count or 1)

    @property
    def p_value(self) -> float:
        """Of the two-sided paired t-test."""
        if not self.stderr:
            return float(self.mean == 0)
        return float(2 * special.stdtr(self.count - 1, -abs(self.mean) / self.stderr))


def bootstrap(gained: np.ndarray, scored: np.ndarray, strata: np.ndarray) -> Interval:
    """The percentile interval of a gain in accuracy, in points, over resampled images.

    For each image, `scored` counts the seeds that scored it, and `gained` those in which the method
    was right less those in which the baseline was. Each stratum is resampled separately and
    counts equally. Images with the same two counts are interchangeable, so one multinomial draw
    over the few distinct pairs of counts gives the same result as drawing every image.
    """
    random = np.random.default_rng(0)
    base = scored.max() + 1
    gains = []
    for stratum in np.unique(strata):
        kinds, sizes = np.unique((gained * base + scored)[strata == stratum], return_counts=True)
        drawn = random.multinomial(sizes.sum(), sizes / sizes.sum(), RESAMPLES)
        gains.append(drawn @ (kinds // base) / (drawn @ (kinds % base)))
    low, high = np.quantile(100 * np.mean(gains, axis=0), [ALPHA / 2, 1 - ALPHA / 2])
    return Interval(float(low), float(high))
