"""Which values become black and white, where a domain's images are no plain 8-bit pictures."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dabench.datasets.pictures.bands import BYTES, PLAIN, Bands

# The narrowest first. Domains from one camera get the same one, so they differ only as it saw them.
USUAL = ((0, 1), (-1, 1), *((0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)))
OVERSHOOT = 0.05  # of a usual range: resizing and calibration leave values just outside it
LEAST_FILLED = 1 / 3  # of a usual range, or it would leave too little contrast
CLIPPED = 0.001  # of the values at either end, such as hot pixels and glints
FEWEST_LEVELS = 16  # among fewer distinct values, as in a drawing, none is taken for a marker


class Scale(NamedTuple):
    kind: str  # of the images that it is for
    black: float
    white: float


def sample_of(bands: Bands, count: int) -> np.ndarray:
    """Some of the image's visible values. The choice depends on this image alone."""
    values = (bands.values if bands.opacity is None else bands.values[bands.opacity > 0]).ravel()
    if len(values) > count:
        values = values[np.random.default_rng(0).integers(len(values), size=count)]
    return values[np.isfinite(values)].astype(np.float64)


def find_scales(samples: Mapping[str, Sequence[np.ndarray]]) -> list[Scale]:
    """From a sample per image, a scale per kind, the commonest first. None if all are plain."""
    if samples.keys() <= {PLAIN}:
        return []
    return [
        Scale(kind, *((0, 255) if kind in (PLAIN, BYTES) else _ends(np.concatenate(samples[kind]))))
        for kind in sorted(samples, key=lambda kind: (-len(samples[kind]), kind))
    ]


def eight_bit(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """A value that is not a number becomes black."""
    with np.errstate(over="ignore"):
        levels = np.nan_to_num(values.astype(np.float32), copy=False, nan=black)
        levels -= black
        levels *= 255 / (white - black)
    return levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8)


def _ends(values: np.ndarray) -> tuple[float, float]:
    if not len(values):
        return USUAL[0]
    values = _without_markers(values)
    low, high = np.quantile(values, [CLIPPED, 1 - CLIPPED], method="nearest").tolist()
    if low == high:  # a few marks on an even ground
        low, high = float(values.min()), float(values.max())
    for black, white in USUAL:
        holds = max(black - low, high - white) <= OVERSHOOT * (white - black)
        if holds and (low == high or high - low >= LEAST_FILLED * (white - black)):
            return black, white
    return low, high if high > low else low + abs(low)


def _without_markers(values: np.ndarray) -> np.ndarray:
    """One value far from all the others, such as −9999, marks where nothing was measured."""
    if len(levels := np.unique(values)) < FEWEST_LEVELS:
        return values
    low, high = levels[1], levels[-2]
    return values[(values >= low - (high - low)) & (values <= high + (high - low))]
