"""Domains that are made from the prepared MNIST."""

from collections.abc import Iterator, Sequence

import numpy as np

from dabench.datasets.store import Store
from dabench.datasets.suite import Example

MNIST = "digits/mnist"
MNIST_IMAGES = 70_000


def deal(mnist: Store, hand: int, hands: int) -> tuple[np.ndarray, np.ndarray]:
    """One of several disjoint sets of images and digits, from both splits, as in DomainBed."""
    rows = np.random.RandomState(0).permutation(len(mnist))[hand::hands]
    return mnist.pixels(rows)[..., 0], mnist.labels[rows]


def dealt_count(hand: int, hands: int) -> int:
    return len(range(hand, MNIST_IMAGES, hands))


def blend(mnist: Store, photos: Sequence[np.ndarray]) -> Iterator[Example]:
    """MNIST-M's recipe: the distance of each digit from a random patch of a photo."""
    random = np.random.RandomState(0)
    digits = mnist.pixels(np.arange(len(mnist)))
    for digit, label, split, name in zip(
        digits, mnist.labels, mnist.splits, mnist.names, strict=True
    ):
        photo = photos[random.randint(len(photos))]
        height, width, _ = digit.shape
        top = random.randint(photo.shape[0] - height + 1)
        left = random.randint(photo.shape[1] - width + 1)
        patch = photo[top : top + height, left : left + width]
        pixels = np.abs(digit.astype(np.int16) - patch).astype(np.uint8)
        yield Example(pixels, int(label), split, name)
