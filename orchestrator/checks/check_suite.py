"""The made-up images that `methods check` trains on."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from dabench.datasets.suite import Domain, Example, Protocol, Recipe, Suite

CLASSES = ("a", "b", "c")
TRAIN_IMAGES, TEST_IMAGES, SIDE = 40, 8, 16
RECIPE = Recipe("lenet", SIDE, steps=6, batch_size=4, lr=1e-3, name="Check")
# `frozen` needs an ImageNet network. Random weights stand in for its pretrained ones.
FROZEN = {
    "backbone": "resnet18",
    "image_size": 32,
    "weights": "default",
    "steps": 6,
    "batch_size": 4,
}
PROTOCOLS = {"default": Protocol(), "open": Protocol().as_open_set(known=CLASSES[:-1])}
TASK = "first+second:target"

Edition = Literal["plain", "other_labels", "other_test_labels", "other_images"]


def check_suite(edition: Edition) -> Suite:
    """Its editions differ in the target alone."""
    domains = (
        Domain("first", partial(_examples, seed=1)),
        Domain("second", partial(_examples, seed=2)),
        Domain("target", partial(_examples, seed=3 + (edition == "other_images"), edition=edition)),
    )
    return Suite("check", "", CLASSES, domains, (TASK,), RECIPE, protocols=PROTOCOLS)


def _examples(_: object, seed: int, edition: Edition = "plain") -> Iterator[Example]:
    random = np.random.RandomState(seed)
    for index in range(TRAIN_IMAGES + TEST_IMAGES):
        test, label = index >= TRAIN_IMAGES, index % len(CLASSES)
        if edition == "other_labels" or (edition == "other_test_labels" and test):
            label = (index // 2 + 1) % len(CLASSES)  # another grouping, not just other names
        pixels = random.randint(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
        yield Example(pixels, label, "test" if test else "train")
