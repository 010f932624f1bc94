"""How a user's domain is stored: its size, channels and scales, all found from its images."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import numpy as np
from PIL import Image

from dabench.datasets.pictures.bands import BYTES, PLAIN
from dabench.datasets.pictures.images import UnreadableImage, open_bands, open_picture
from dabench.datasets.pictures.scales import find_scales, sample_of
from dabench.datasets.prepare.decoding import in_threads
from dabench.datasets.suite import Domain, Example
from dabench.grouping import grouped
from dabench.log import log

LARGEST_STORED = 224
RAW_BYTES = 2**32  # a domain that would take more is stored as JPEG
SAMPLED, LEAST_SAMPLED = 2**21, 32  # values per domain, and per image


class _Look(NamedTuple):
    side: int
    bands: int
    kind: str = PLAIN
    sample: np.ndarray = np.empty(0)


def stored_as(domain: Domain, examples: Sequence[Example]) -> Domain:
    """The domain, set to be stored at its images' median size, and in grey if they all are."""
    look = partial(_look, sampled=max(SAMPLED // len(examples), LEAST_SAMPLED))
    looks = [found for result in in_threads(examples, look) if (found := result())]
    samples = {own[0].kind: [o.sample for o in own] for own in grouped(looks, lambda o: o.kind)}
    scales = find_scales(samples)
    for kind, black, white in (scale for scale in scales if scale.kind not in (PLAIN, BYTES)):
        log.warning(
            f"In {domain.name}, images of {kind} ({len(samples[kind]):,}) are stored in 8 bits, "
            f"with {black:,.6g} as black and {white:,.6g} as white."
        )
    if many := sum(found.bands not in (1, 3) for found in looks):
        log.warning(
            f"In {domain.name}, some images ({many:,}) have further bands, such as infrared. The "
            "first three are taken as red, green and blue, or the first of two as grey."
        )
    size = min(median_high([found.side for found in looks] or [1]), LARGEST_STORED)
    is_grey = all(found.bands < 3 for found in looks)
    domain = replace(domain, size=size, channels=1 if is_grey else 3, scales=scales)
    is_large = len(examples) * size**2 * domain.channels > RAW_BYTES
    return replace(domain, encoding="jpeg" if is_large else "raw", counts={"train": len(examples)})


def _look(example: Example, sampled: int) -> _Look | None:
    path = example.pixels
    assert isinstance(path, Path)
    with suppress(UnreadableImage), open_bands(path) as bands:
        if bands:
            side = max(bands.values.shape[:2])
            return _Look(side, bands.count, bands.kind, sample_of(bands, sampled))
    with suppress(UnreadableImage), open_picture(path) as image:  # it is named when it is decoded
        is_grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
        return _Look(max(image.size), 1 if is_grey else 3)
    return None
