"""The handwritten digits that scikit-learn ships: half upright, the others tilted and shrunk."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

from dabench.datasets.files.search import Files
from dabench.datasets.suite import Domain, Example, Protocol, Recipe, Suite
from dabench.datasets.suites._names import DIGITS

SIZE = 16
IMAGES, TEST_IMAGES = 1797, 300


def read(_: Files, half: int, degrees: float, scale: float) -> Iterator[Example]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    order = np.random.RandomState(0).permutation(len(digits.images))
    for position, row in enumerate(order[half::2]):
        pixels = _draw(digits.images[row], degrees, scale)
        yield Example(
            pixels, int(digits.target[row]), "test" if position < TEST_IMAGES else "train"
        )


def _draw(ink: np.ndarray, degrees: float, scale: float) -> np.ndarray:
    """An 8 × 8 digit of 17 grey levels, turned and scaled about its centre."""
    large = Image.fromarray(np.round(ink * 255 / 16).astype(np.uint8))
    large = large.resize((4 * SIZE, 4 * SIZE), Image.Resampling.BILINEAR)
    side = round(4 * SIZE / scale)
    canvas = Image.new("L", (side, side))
    canvas.paste(large, ((side - large.width) // 2,) * 2)
    canvas = canvas.rotate(degrees, Image.Resampling.BILINEAR)
    return np.asarray(canvas.resize((SIZE, SIZE), Image.Resampling.BOX))[..., None]


def _domain(name: str, half: int, degrees: float, scale: float) -> Domain:
    return Domain(
        name,
        partial(read, half=half, degrees=degrees, scale=scale),
        counts={"train": len(range(half, IMAGES, 2)) - TEST_IMAGES, "test": TEST_IMAGES},
        licence="CC BY 4.0",
        citation="Alpaydin and Kaynak, Optical Recognition of Handwritten Digits, UCI, 1998",
        stand_in=True,
    )


SUITE = Suite(
    "quickstart",
    "Small handwritten digits, upright and tilted; needs no download",
    classes=tuple(DIGITS),
    class_names=DIGITS,
    domains=(_domain("upright", 0, 0, 1.0), _domain("tilted", 1, 15, 0.8)),
    tasks=("upright:tilted",),
    recipe=Recipe("lenet", SIZE, steps=600, batch_size=32, lr=1e-3),
    protocols={"default": Protocol(), "tuning": Protocol(scored="rest", adapted=0.7)},
)
