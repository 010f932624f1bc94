"""Each metric's name, unit, direction and formula."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

OPEN_SET_METRICS = ("hos", "known_accuracy", "unknown_recall")


@dataclass(frozen=True)
class Metric:
    """What `formula` is given depends on `reads`.

    For `labels` and `poses`, it is the predicted and the true values. For `recalls`, it is an
    open-set task's mean recall of the known classes and its recall of `unknown`, in percent.
    For `doubts`, it is how strongly the model takes each image for unknown, and whether it is.
    """

    unit: str
    formula: Callable[[Any, Any], Any]
    reads: Literal["labels", "poses", "recalls", "doubts"] = "labels"
    lower_is_better: bool = False
    per_class: bool = False  # every class counts equally, whatever its number of images
    has_winner: bool = True  # False if a constant answer can get the best score


def accuracy(predicted: np.ndarray, truth: np.ndarray) -> float:
    return float(100 * (predicted == truth).mean())


def class_accuracy(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The mean accuracy over the classes that have an image."""
    images, correct = np.bincount(truth), np.bincount(truth, predicted == truth)
    return float(100 * np.mean(correct[images > 0] / images[images > 0]))


def angle_error(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The mean angle between two poses, each a unit quaternion. q and −q are the same pose."""
    agreement = np.abs((predicted * truth).sum(1))
    return float(np.degrees(2 * np.arccos(agreement.clip(max=1))).mean())


def hos(known: Any, unknown: Any) -> Any:
    """The harmonic mean of two recalls, or 0 if both are 0. They may be numbers or arrays."""
    total = known + unknown
    return 2 * known * unknown / np.where(total == 0, 1, total)


def auroc(doubts: np.ndarray, is_unknown: np.ndarray) -> float:
    """How often an unknown image is doubted more than a known one. A tie counts half."""
    known, unknown = np.sort(doubts[~is_unknown]), doubts[is_unknown]
    below = np.searchsorted(known, unknown, "left") + np.searchsorted(known, unknown, "right")
    return float(100 * below.mean() / (2 * len(known)))


METRICS = {
    "accuracy": Metric("%", accuracy),
    "class_accuracy": Metric("%", class_accuracy, per_class=True),
    "angle_error": Metric("degrees", angle_error, reads="poses", lower_is_better=True),
    "hos": Metric("%", hos, reads="recalls"),
    "auroc": Metric("%", auroc, reads="doubts"),
    "known_accuracy": Metric("%", lambda known, _: known, reads="recalls", has_winner=False),
    "unknown_recall": Metric("%", lambda _, unknown: unknown, reads="recalls", has_winner=False),
}


def label_scores(
    predicted: np.ndarray,
    truth: np.ndarray,
    unknown: int | None = None,
    doubts: np.ndarray | None = None,
) -> dict[str, float]:
    """Each metric that these labels allow. An open-set task gives its label for `unknown`."""
    read: dict[str, tuple[Any, Any]] = {"labels": (predicted, truth)}
    if unknown is not None and (novel := truth == unknown).any() and not novel.all():
        read["recalls"] = (
            class_accuracy(predicted[~novel], truth[~novel]),
            accuracy(predicted[novel], truth[novel]),
        )
        if doubts is not None:
            read["doubts"] = doubts, novel
    return {
        name: float(m.formula(*read[m.reads])) for name, m in METRICS.items() if m.reads in read
    }
