"""HOS and its 95% intervals from a few dozen labelled images, where a bootstrap is too narrow.

Each recall is drawn from its posterior under Jeffreys' prior, and HOS is computed per draw.
"""

from dataclasses import dataclass

import numpy as np

from dabench.metrics import OPEN_SET_METRICS, hos, label_scores
from dabench.orchestrator.verdict.sampling import around

DRAWS = 20_000


@dataclass(frozen=True)
class OpenSample:
    """The true labels of a random sample of an open-set target."""

    truth: np.ndarray
    unknown: int

    @property
    def has_both_kinds(self) -> bool:
        """Whether it holds known and unknown images. It has no HOS otherwise."""
        return 0 < (self.truth == self.unknown).sum() < len(self.truth)

    def scores(self, predicted: np.ndarray) -> dict[str, float]:
        found = label_scores(predicted, self.truth, self.unknown)
        low, high = around(found["hos"], self._draws(predicted, predicted)[0])
        return {name: found[name] for name in OPEN_SET_METRICS} | {"hos_low": low, "hos_high": high}

    def gain(self, predicted: np.ndarray, baseline: np.ndarray) -> dict[str, float]:
        ours, theirs = (label_scores(p, self.truth, self.unknown) for p in (predicted, baseline))
        gain, draws = ours["hos"] - theirs["hos"], self._draws(predicted, baseline)
        low, high = around(gain, draws[0] - draws[1])
        return {"gain": gain, "gain_low": low, "gain_high": high}

    def _draws(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The HOS of two models, 2 × DRAWS. They are drawn together, as they share the images."""
        random, recalls = np.random.default_rng(0), []
        outcomes = 2 * (first == self.truth) + (second == self.truth)
        for side in self.truth != self.unknown, self.truth == self.unknown:
            # Each class weighs the same. Unequal weights leave fewer effective images (Kish).
            weights = 1 / np.bincount(self.truth)[self.truth[side]]
            counts = np.bincount(outcomes[side], weights, 4) * weights.sum() / (weights @ weights)
            _, only_second, only_first, both = random.dirichlet(counts + 0.25, DRAWS).T
            recalls.append(100 * np.stack([both + only_first, both + only_second]))
        return hos(*recalls)
