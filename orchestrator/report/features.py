"""Source and target features: how far apart they lie, and what the page needs to map them."""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.linear_model import ridge_regression
from sklearn.utils.extmath import randomized_svd

COMPONENTS = 30  # as in the t-SNE paper
FEWEST_IMAGES = 8
PENALTY = 1.0  # on features whose mean squared length is 1


def proxy_a_distance(source: np.ndarray, target: np.ndarray) -> float:
    """2(1 − 2ε), with ε a linear domain classifier's held-out error: 0 if alike, 2 if apart."""
    count = min(len(source), len(target)) // 2 * 2
    if count < FEWEST_IMAGES:
        return math.nan
    features = _standardised(np.concatenate([source[:count], target[:count]]))
    domain, even = np.repeat([-1, 1], count), np.arange(2 * count) % 2 == 0
    errors = []
    for half in even, ~even:
        weights = ridge_regression(features[half], domain[half], PENALTY)
        errors.append(np.mean(np.sign(features[~half] @ weights) != domain[~half]))
    return 2 * (1 - 2 * min(float(np.mean(errors)), 0.5))


def describe(stored: Mapping[str, np.ndarray]) -> dict[str, Any] | None:
    """The principal components, a byte each. The page runs t-SNE only on those that are opened."""
    if not stored:
        return None
    source, target = stored["source"].astype(np.float32), stored["target"].astype(np.float32)
    features = np.concatenate([source, target])
    if min(len(source), len(target)) < FEWEST_IMAGES or not np.isfinite(features).all():
        return None
    width = min(COMPONENTS, *features.shape)
    left, singular, _ = randomized_svd(_standardised(features), width, n_iter=2, random_state=0)
    points = left * singular
    points *= 127 / (np.abs(points).max() or 1)
    return {
        "points": base64.b64encode(points.round().astype(np.int8).tobytes()).decode(),
        "sources": len(source),
        "labels": [*stored["source_labels"].tolist(), *stored["target_labels"].tolist()],
        "distance": proxy_a_distance(source, target),
    }


def _standardised(features: np.ndarray) -> np.ndarray:
    """One scale for all features, so that their geometry is kept."""
    centred = features - features.mean(0)
    return centred / (np.sqrt(np.square(centred).sum(1).mean()) or 1)
