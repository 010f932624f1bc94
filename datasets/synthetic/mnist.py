"""Domains that are made from the prepared MNIST."""

from collections.abc import Iterator, Sequence

import numpy as np

from dabench.datasets.store.store import Store
from dabench.datasets.suite import Example

MNIST = "digits/mnist"
MNIST_IMAGES = 70_000


def take_shard(mnist: Store, shard: int, shards: int) -> tuple[np.ndarray, np.ndarray]:
    """The images and digits of one of several disjoint parts of all MNIST, as in DomainBed."""
    rows = np.random.RandomState(0).permutation(len(mnist))[shard::shards]
    return mnist.pixels(rows)[..., 0], mnist.labels[rows]


def shard_size(shard: int, shards: int) -> int:
    return len(range(shard, MNIST_IMAGES, shards))


def blend(mnist: Store, photos: Sequence[np.ndarray]) -> Iterator[Example]:
    """MNIST-M's recipe: the absolute difference between each digit and a random photo patch.

    As in the released MNIST-M, every pixel of a digit that is not black counts as white.
    """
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
        pixels = np.where(digit > 0, 255 - patch, patch)
        yield Example(pixels, int(label), split, name)
