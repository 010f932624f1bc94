"""DomainBed's Rotated MNIST: six disjoint parts of MNIST, each turned by its own angle."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

from dabench.datasets.files.search import Files
from dabench.datasets.suite import Domain, Example, Recipe, Suite
from dabench.datasets.suites._domainbed import PROTOCOLS
from dabench.datasets.suites._names import DIGITS
from dabench.datasets.synthetic.mnist import MNIST, shard_size, take_shard

ANGLES = (0, 15, 30, 45, 60, 75)  # degrees, anticlockwise


def read(files: Files, shard: int) -> Iterator[Example]:
    for image, digit in zip(*take_shard(files.prepared(MNIST), shard, len(ANGLES)), strict=True):
        turned = Image.fromarray(image).rotate(ANGLES[shard], Image.Resampling.BILINEAR)
        yield Example(np.asarray(turned), int(digit))


SUITE = Suite(
    "rotated_mnist",
    "MNIST, turned by 0 to 75 degrees",
    classes=tuple(DIGITS),
    class_names=DIGITS,
    domains=tuple(
        Domain(
            str(angle),
            partial(read, shard=shard),
            counts={"train": shard_size(shard, len(ANGLES))},
            licence="CC BY-SA 3.0",
            citation="Ghifary et al., Domain generalization for object recognition with "
            "multi-task autoencoders, ICCV 2015",
            needs=(MNIST,),
        )
        for shard, angle in enumerate(ANGLES)
    ),
    tasks=tuple(f"rest:{angle}" for angle in ANGLES),
    recipe=Recipe("lenet", 28, steps=5000, batch_size=64, lr=1e-3),
    protocols=PROTOCOLS,
)
