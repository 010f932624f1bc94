"""DomainBed's Colored MNIST: colour predicts the noisy label, but is reversed in one domain."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dabench.datasets.files.search import Files
from dabench.datasets.suite import Domain, Example, Recipe, Suite
from dabench.datasets.suites._domainbed import PROTOCOLS
from dabench.datasets.synthetic.mnist import MNIST, shard_size, take_shard
from dabench.seeds import derive_seed

LABEL_NOISE = 0.25
COLOUR_NOISE = {"plus90": 0.1, "plus80": 0.2, "minus90": 0.9}


def read(files: Files, shard: int, colour_noise: float) -> Iterator[Example]:
    images, digits = take_shard(files.prepared(MNIST), shard, len(COLOUR_NOISE))
    random = np.random.RandomState(derive_seed(shard, "colored_mnist"))
    labels = (digits < 5) ^ (random.random_sample(len(digits)) < LABEL_NOISE)
    green = labels ^ (random.random_sample(len(digits)) < colour_noise)
    for image, label, is_green in zip(images, labels, green, strict=True):
        pixels = np.zeros((*image.shape, 3), np.uint8)
        pixels[..., 1 if is_green else 0] = image
        yield Example(pixels, int(label))


SUITE = Suite(
    "colored_mnist",
    "MNIST in red and green, where colour is a false cue",
    classes=("five_to_nine", "zero_to_four"),
    class_names={"five_to_nine": "digit from 5 to 9", "zero_to_four": "digit from 0 to 4"},
    domains=tuple(
        Domain(
            name,
            partial(read, shard=shard, colour_noise=noise),
            counts={"train": shard_size(shard, len(COLOUR_NOISE))},
            licence="CC BY-SA 3.0",
            citation="Arjovsky et al., Invariant risk minimization, 2019",
            needs=(MNIST,),
        )
        for shard, (name, noise) in enumerate(COLOUR_NOISE.items())
    ),
    tasks=tuple(f"rest:{name}" for name in COLOUR_NOISE),
    recipe=Recipe("lenet", 28, steps=5000, batch_size=64, lr=1e-3),
    protocols=PROTOCOLS,
)
