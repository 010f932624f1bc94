"""Which target images to label, and unbiased estimates from their labels.

The images fall into two strata: those on which two models differ, and the rest. Each stratum is
labelled in one fixed random order, so any start of the list is a fair sample of both.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dabench.orchestrator.leaderboard.inference import ALPHA, Interval
from dabench.orchestrator.verdict.proportions import accuracy_interval, paired_interval
from dabench.seeds import derive_seed

DRAWS = 10_000
PRIOR = 0.5  # Jeffreys', per outcome
FEWEST_PER_STRATUM = 2


def shuffled(rows: np.ndarray, images: int, domain: str) -> np.ndarray:
    """These rows of a domain of so many images, in the same order in every grid."""
    order = np.random.RandomState(derive_seed(0, "spot check", domain)).permutation(images)
    return order[np.isin(order, rows)]


@dataclass(frozen=True, eq=False)
class Design:
    rows: np.ndarray  # in their random order
    contested: np.ndarray  # per row

    @classmethod
    def of(cls, rows: np.ndarray, contested: np.ndarray) -> Self:
        """Where most images are contested, a plain sample already has enough of them."""
        return cls(rows, contested & (contested.mean() < 0.5))

    @property
    def listed(self) -> np.ndarray:
        """The strata take turns."""
        turn = np.where(self.contested, self.contested.cumsum() - 0.5, (~self.contested).cumsum())
        return self.rows[np.argsort(turn, kind="stable")]

    def skipped(self, labelled: np.ndarray) -> int:
        """How many images have no label, although a later one of their stratum has."""
        strata = (np.isin(self.rows[self.contested == s], labelled) for s in (False, True))
        return sum(int((~np.trim_zeros(has_label, "b")).sum()) for has_label in strata)

    def sample(self, labelled: np.ndarray) -> "Sample":
        """A list without strata, such as an earlier release wrote, is scored as one sample."""
        plain = Design(self.rows, np.zeros_like(self.contested))
        order = np.argsort(self.rows)
        at = order[np.searchsorted(self.rows, labelled, sorter=order)]
        too_few = np.bincount(self.contested[at], minlength=2).min() < FEWEST_PER_STRATUM
        is_plain = plain.skipped(labelled) <= min(self.skipped(labelled), len(labelled))
        return Sample(plain if too_few or is_plain else self, at)


@dataclass(frozen=True, eq=False)
class Sample:
    """Its estimates are in percent. `at` has the labelled images' positions in the design."""

    design: Design
    at: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return self.design.rows[self.at]

    @property
    def is_stratified(self) -> bool:
        return bool(self.design.contested.any())

    @property
    def skipped(self) -> str:
        """A warning, or "" if the labels are a start of the list."""
        if not (count := self.design.skipped(self.rows)):
            return ""
        return (
            f"The labels skip {count} of the first {count + len(self.at)} images that dabench "
            "picks for this grid. If you did not draw them at random, the accuracies are biased: "
            "too high, if the hard images were skipped."
        )

    @property
    def weights(self) -> np.ndarray:
        """The share of the target that each labelled image stands for."""
        strata = self.design.contested.astype(int)
        own = strata[self.at]
        return np.bincount(strata)[own] / np.bincount(own)[own] / len(strata)

    def mean(self, values: np.ndarray) -> float:
        return round(100 * float(self.weights @ values), 10)

    def accuracy(self, right: np.ndarray) -> tuple[float, float, float]:
        if not self.is_stratified:
            return self.mean(right), *accuracy_interval(right)
        return self._estimate(right, (0, 1), self.design.contested.astype(int))

    def gain(
        self, right: np.ndarray, theirs: np.ndarray, differ: np.ndarray
    ) -> tuple[float, float, float]:
        """`differ` says, for every image of the design, whether the two models' labels differ."""
        gained = right.astype(int) - theirs
        if not self.is_stratified:
            return self.mean(gained), *paired_interval(right, theirs)
        return self._estimate(gained, (-1, 0, 1), np.where(differ, self.design.contested, -1))

    def share(self, is_it: np.ndarray, predicted: np.ndarray) -> tuple[float, float, float]:
        """Of one class. `predicted` says, for every image, whether a model takes it for that."""
        share = 100 * predicted.mean() + self.mean(is_it.astype(int) - predicted[self.at])
        cells = 2 * self.design.contested + predicted
        return self._estimate(is_it, (0, 1), cells, float(np.clip(share, 0, 100)))

    def _estimate(
        self,
        values: np.ndarray,
        outcomes: tuple[int, ...],
        cells: np.ndarray,
        mean: float | None = None,
    ) -> tuple[float, float, float]:
        """The interval is that of draws from each cell's posterior. In cell −1, all are 0."""
        random, draws = np.random.default_rng(0), np.zeros(DRAWS)
        for cell in np.unique(cells[cells >= 0]):
            counts = (values[cells[self.at] == cell, None] == outcomes).sum(0)
            shares = random.dirichlet(counts + PRIOR, DRAWS)
            draws += 100 * (cells == cell).mean() * (shares @ outcomes)
        mean = self.mean(values) if mean is None else mean
        return mean, *around(mean, draws)


def around(value: float, draws: np.ndarray) -> Interval:
    """No draw reaches 0 or 100, so the interval is widened to hold a score that does."""
    low, high = np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2])
    return Interval(min(float(low), value), max(float(high), value))
