"""The digit benchmarks of DANN, ADDA and DSN."""

import bz2
import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dabench.datasets.suite import Domain, Example, Protocol, PublishedFile, Recipe, Split, Suite


def read_mnist(folder: Path) -> Iterator[Example]:
    prefixes: dict[Split, str] = {"train": "train", "test": "t10k"}
    for split, prefix in prefixes.items():
        images = gzip.decompress((folder / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((folder / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1)
        for image, label in zip(pixels, labels[8:], strict=True):
            yield Example(image, label, split)


def read_usps(folder: Path) -> Iterator[Example]:
    names: dict[Split, str] = {"train": "usps.bz2", "test": "usps.t.bz2"}
    for split, name in names.items():
        for line in bz2.decompress((folder / name).read_bytes()).splitlines():
            label, *pairs = line.split()
            values = np.array([float(pair.split(b":")[1]) for pair in pairs])
            pixels = np.round((values + 1) * 127.5).astype(np.uint8).reshape(16, 16, 1)
            yield Example(pixels, int(label) - 1, split)


SUITE = Suite(
    "digits",
    "Handwritten and printed digits",
    classes=tuple("0123456789"),
    domains=(
        Domain("mnist", read_mnist, (PublishedFile("train-images-idx3-ubyte.gz"),)),
        Domain("usps", read_usps, (PublishedFile("usps.bz2"),)),
    ),
    tasks=("mnist:usps", "usps:mnist"),
    recipe=Recipe("lenet", 28, steps=2000, batch_size=64, lr=1e-3),
    protocols={
        "default": Protocol(),
        # Scores held-out target training images, so that tuning never sees the test split.
        "tuning": Protocol(scored="rest", adapted=0.8),
    },
)
