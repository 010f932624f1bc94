"""Source and target features: how far apart they lie, and what the page needs to map them."""

import base64
import math
from collections.abc import Iterable, Mapping
from statistics import fmean, variance
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

COMPONENTS = 30  # as in the t-SNE paper
FEWEST_IMAGES = 8
PENALTY = 1.0  # of the ridge classifier, on features whose mean squared length is 1

OVERVIEW = "overview"  # a bundle has this small file in place of a trial's `features`

Stored = Mapping[str, np.ndarray]  # the tensors of one file


class Distance(NamedTuple):
    value: float
    stderr: float


def proxy_a_distance(source: np.ndarray, target: np.ndarray) -> Distance:
    """2(1 − 2ε): 0 if the domains are alike, 2 if they are apart.

    ε is the leave-one-out error of a ridge classifier that tells the domains apart, with both
    domains weighted equally. It uses every image and no random split.
    """
    counts = len(source), len(target)
    features = _standardised(np.concatenate([source, target]))
    domain = np.repeat([-1.0, 1.0], counts)
    weights = np.repeat([sum(counts) / (2 * count) for count in counts], counts)
    # Ridge regression gives all its leave-one-out residuals at once. The 1 adds an intercept.
    kernel = (features @ features.T).astype(float) + 1 + np.diag(PENALTY / weights)
    root, _ = linalg.lapack.dtrtri(linalg.cholesky(kernel))  # the inverse is root @ root.T
    wrong = domain * (domain - root @ (domain @ root) / np.square(root).sum(1)) <= 0
    by_domain = np.split(wrong, [len(source)])
    error = min(fmean(errors.mean() for errors in by_domain), 0.5)
    # One added miss and one added hit keep the standard error above 0 when there is no miss.
    rates = np.array([(errors.sum() + 1) / (len(errors) + 2) for errors in by_domain])
    return Distance(2 * (1 - 2 * error), 2 * math.sqrt(np.sum(rates * (1 - rates) / counts)))


# The matrices are small. On a busy machine, threads would mostly wait for one another.
@threadpool_limits.wrap(limits=1, user_api="blas")
def overview(stored: Stored, with_map: bool) -> dict[str, np.ndarray]:
    """All that the report shows of a trial's features. Empty if they are unusable.

    The map is the principal components, one byte each. The page runs t-SNE when a close-up opens.
    """
    if not (domains := _domains(stored)):
        return {}
    found = {"distance": np.array(proxy_a_distance(*domains))}
    if with_map:
        points = _principal_components(_standardised(np.concatenate(domains)))
        found["points"] = (points * 127 / (np.abs(points).max() or 1)).round().astype(np.int8)
        found |= {name: stored[name] for name in ("source_labels", "target_labels")}
    return found


def mean_distance(seeds: Iterable[Distance]) -> Distance:
    """Its standard error is the larger of two: that between seeds, and that from the images."""
    values, errors = zip(*seeds, strict=True)
    between = variance(values) if len(values) > 1 else 0
    within = fmean(error**2 for error in errors)
    return Distance(fmean(values), math.sqrt(max(between, within) / len(values)))


def for_the_page(found: Stored) -> dict[str, Any] | None:
    """The map of an overview, if it has one."""
    if "points" not in found:
        return None
    return {
        "points": base64.b64encode(found["points"].tobytes()).decode(),
        "sources": len(found["source_labels"]),
        "labels": [*found["source_labels"].tolist(), *found["target_labels"].tolist()],
    }


def _principal_components(features: np.ndarray) -> np.ndarray:
    """From the products of the features or from those of the images, whichever are fewer."""
    narrow = min(features, features.T, key=lambda matrix: matrix.shape[1])
    size = narrow.shape[1]
    last = max(size - COMPONENTS, 0), size - 1
    variances, axes = linalg.eigh(narrow.T @ narrow, subset_by_index=last)
    points = features @ axes if narrow is features else axes * np.sqrt(variances.clip(min=0))
    return np.ascontiguousarray(points[:, ::-1])


def _domains(stored: Stored) -> tuple[np.ndarray, np.ndarray] | None:
    """The source's and the target's features, unless they are missing, too few or overflowed."""
    if "source" not in stored:
        return None
    domains = stored["source"].astype(np.float32), stored["target"].astype(np.float32)
    usable = all(len(domain) >= FEWEST_IMAGES and np.isfinite(domain).all() for domain in domains)
    return domains if usable else None


def _standardised(features: np.ndarray) -> np.ndarray:
    """One scale for all features, so that their geometry is kept."""
    centred = features - features.mean(0)
    return centred / (np.sqrt(np.square(centred).sum(1).mean()) or 1)
