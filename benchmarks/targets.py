"""Targets as users have them, cut from a prepared task and stored as a user's suite.

The images keep their pixels, so they share their frozen features with the original suite.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from dabench.datasets.prepare.staging import scratch_folder, stage
from dabench.datasets.store.store import Store, read_manifest
from dabench.datasets.suite import UNLABELLED, Domain, Example, Task
from dabench.datasets.user.add import replace_suite
from dabench.datasets.user_suite import READER_VERSION, define, user_suite_names
from dabench.seeds import derive_seed

MOST_IMAGES = 1000  # per domain

# How many images a class keeps. Its place is in a random order of the classes, with the largest
# of the first three at place 0.
Keep = Callable[[int, list[int]], float]
KINDS: dict[str, Keep] = {
    "whole": lambda place, sizes: sizes[place],
    "skewed": lambda place, sizes: sizes[place] * 0.05 ** (place / (len(sizes) - 1)),
    "third": lambda place, sizes: sizes[place] * (place < len(sizes) / 3),
    "three": lambda place, sizes: sizes[place] * (place < 3),
    "dominant": lambda place, sizes: sizes[0] * {0: 1, 1: 1 / 9}.get(place, 0),
    "one": lambda place, sizes: sizes[0] * (place == 0),
}


def _known(place: int, sizes: list[int]) -> float:
    return sizes[place] * (place < len(sizes) / 2)


def _foreign(place: int, sizes: list[int]) -> float:
    return sizes[place] * (0 <= place - len(sizes) / 2 < 5)


# Per kind: its task, after the suite's name, and its protocol.
CASES = {kind: (f"/source:{kind}", "default") for kind in [*KINDS, "noise"]} | {
    "open": ("/half:whole", "open"),  # the source has half of the classes
    "foreign": ("_half/source:foreign", "default"),  # and the target only others, without labels
    "unnamed": ("_unnamed/source:skewed", "default"),  # the classes' names say nothing
}


def add_targets(task: Task, data_dir: Path) -> str:
    """Returns the suite's name."""
    name = "_".join([task.suite, *task.sources, "to", task.target])
    source, target = (
        Store.open(data_dir, read_manifest(data_dir, task.suite, domain)) for domain in task.domains
    )
    classes, random = source.manifest.classes, np.random.RandomState(derive_seed(0, str(task)))
    order, counts = random.permutation(len(classes)).tolist(), np.bincount(target.labels)
    order[:3] = sorted(order[:3], key=lambda label: -counts[label])

    def cut(store: Store, keep: Keep, labelled: bool = True) -> Iterator[Example]:
        by_class = [np.flatnonzero(store.labels[:MOST_IMAGES] == label) for label in order]
        sizes = [len(rows) for rows in by_class]
        rows = np.concatenate([r[: math.ceil(keep(i, sizes))] for i, r in enumerate(by_class)])
        for row, pixels in zip(rows, store.pixels(rows), strict=True):
            label = int(store.labels[row]) if labelled else UNLABELLED
            yield Example(pixels, label, name=f"{row}.png")

    noise = random.randint(0, 256, (40, *target.manifest.shape), np.uint8)
    domains = {"source": cut(source, KINDS["whole"]), "half": cut(source, _known)}
    domains |= {kind: cut(target, keep) for kind, keep in KINDS.items()}
    _add(name, classes, domains | {"noise": (Example(x, UNLABELLED) for x in noise)}, data_dir)

    known = [classes[label] for label in order[: math.ceil(len(order) / 2)]]
    half = (replace(image, label=classes[image.label]) for image in cut(source, _known))
    _add(f"{name}_half", known, {"source": half, "foreign": cut(target, _foreign, False)}, data_dir)

    domains = {"source": cut(source, KINDS["whole"]), "skewed": cut(target, KINDS["skewed"])}
    _add(f"{name}_unnamed", [f"type_{n}" for n in range(len(classes))], domains, data_dir)
    return name


def _add(
    name: str, classes: list[str], domains: dict[str, Iterator[Example]], data_dir: Path
) -> None:
    if name in user_suite_names(data_dir):
        return
    with scratch_folder(data_dir, name) as scratch:
        manifests = [
            stage(scratch / key, name, Domain(key, list, version=READER_VERSION), classes, own, [])
            for key, own in domains.items()
        ]
        definition = define(name, manifests, ["source", "half"], {})
        replace_suite(name, definition, manifests, scratch, data_dir)
