"""95% intervals, in percent, that still hold on a few dozen images."""

import math

import numpy as np
from scipy import stats

from dabench.orchestrator.leaderboard.inference import ALPHA, Interval

Z = float(stats.norm.ppf(1 - ALPHA / 2))


def accuracy_interval(right: np.ndarray) -> Interval:
    """Wilson's score interval. `right` says, per image, whether the model labels it correctly."""
    low, high = stats.binomtest(int(right.sum()), len(right)).proportion_ci(1 - ALPHA, "wilson")
    return Interval(100 * float(low), 100 * float(high))


def paired_interval(right: np.ndarray, baseline_right: np.ndarray) -> Interval:
    """Bonett and Price's interval for the gain of one model over another on the same images.

    It adds one win and one loss. A bootstrap would give a width of 0 where the models agree.
    """
    count = len(right) + 2
    wins = (int((right & ~baseline_right).sum()) + 1) / count
    losses = (int((baseline_right & ~right).sum()) + 1) / count
    gain = wins - losses
    half_width = Z * math.sqrt((wins + losses - gain**2) / count)
    return Interval(100 * max(gain - half_width, -1), 100 * min(gain + half_width, 1))
