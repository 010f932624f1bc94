"""From a model's probabilities and some labels to confidences that mean what they say."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

TEMPERATURES = 0.05, 50.0
ACCURACY = 0.95  # of the images that a threshold accepts
FEWEST_ACCEPTED = 20  # labelled images; fewer cannot show one error in twenty
TINY = 1e-30


@dataclass(frozen=True)
class Threshold:
    confidence: float
    share: float  # of the target's images that are over it, in percent


def confidences(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    return softmax(np.log(probabilities.clip(TINY)) / temperature, axis=1).max(1)


def fit_temperature(probabilities: np.ndarray, right: np.ndarray, weights: np.ndarray) -> float:
    """It minimises the confidence's Brier score, which a few sure mistakes cannot dominate.

    Platt's targets, just inside 0 and 1, keep a sample without mistakes from giving certainty.
    """
    aims = np.where(right, 1 - 1 / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def loss(log_temperature: float) -> float:
        return weights @ (confidences(probabilities, np.exp(log_temperature)) - aims) ** 2

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES)).x))


def find_threshold(
    every: np.ndarray, labelled: np.ndarray, right: np.ndarray, weights: np.ndarray
) -> Threshold | None:
    """The lowest that gives ACCURACY, both by the labels and by the confidences themselves."""
    for threshold in np.arange(100) / 100:
        over = labelled > threshold
        if over.sum() < FEWEST_ACCEPTED:
            break
        by_labels = np.average(right[over], weights=weights[over])
        if min(by_labels, every[every > threshold].mean()) >= ACCURACY:
            return Threshold(float(threshold), 100 * float((every > threshold).mean()))
    return None
