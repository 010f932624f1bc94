"""Partial and open-set tasks: which classes each side keeps, and how they are numbered.

This happens before any split, and gives stores that hold only what the task has. So the rest of a
trial needs to know nothing about the classes that were left out.
"""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from dabench.datasets.store.manifest import Manifest, some_classes
from dabench.datasets.store.store import Store
from dabench.datasets.suite import UNLABELLED, Protocol, Suite, Task
from dabench.errors import InputError

UNKNOWN = "unknown"  # the last class of an open-set target: all the classes that the sources lack
UNUSED = "unused"  # the split of an image that is left out of the task


def select_classes(stores: Sequence[Store], protocol: Protocol) -> list[Store]:
    """A task's domains as its protocol has them. The target is the last."""
    *sources, target = stores
    target = _without(target, protocol.not_in_target)
    if not protocol.open_set:
        return [*sources, target]
    known = protocol.known or _taught([source.manifest for source in sources])
    _check_known(known, target.manifest.suite)
    others = set(target.manifest.classes) - set(known)
    target = _renumbered(target, [*known, UNKNOWN])
    target.open_set = True
    return [*(_renumbered(_without(source, others), known) for source in sources), target]


def check_scored(store: Store, rows: np.ndarray) -> None:
    """HOS needs both known and unknown images. A target without labels has no score to spoil."""
    labels = store.labels[rows]
    is_unknown = labels[labels != UNLABELLED] == store.manifest.classes.index(UNKNOWN)
    if len(is_unknown) and (is_unknown.all() or not is_unknown.any()):
        raise InputError(
            f"An open-set score needs known and unknown images, but {store.manifest.suite}/"
            f"{store.manifest.domain} has only {UNKNOWN if is_unknown.any() else 'known'} ones "
            "to score. Choose another protocol or target."
        )


def unseen_class_warnings(
    suite: Suite, task: Task, protocol: Protocol, manifests: Sequence[Manifest]
) -> Iterator[str]:
    """Points to the open-set protocol where a closed-set score would count hopeless images."""
    *sources, target = manifests
    names = [
        name
        for name, other in suite.protocols.items()
        if other.open_set and not other.known and other.scored == protocol.scored
    ]
    if protocol.open_set or not names or not target.labelled:
        return
    taught, absent = _taught(sources), target.absent_classes
    split = "test" if protocol.scored == "test" else "train"
    if unseen := [c for c in target.classes if c not in taught and c not in absent.get(split, ())]:
        yield (
            f"In {task}, no source has {some_classes(unseen)}, so those target images can only be "
            f"wrong. To let methods answer `{UNKNOWN}`, use --set protocol={names[0]}."
        )


def _taught(sources: Sequence[Manifest]) -> list[str]:
    """The classes of which some source has training images."""
    absent = set.intersection(*(set(m.absent_classes.get("train", ())) for m in sources))
    return [name for name in sources[0].classes if name not in absent]


def _check_known(known: Sequence[str], suite: str) -> None:
    if UNKNOWN in known:
        raise InputError(
            f"A source in {suite} has a class named '{UNKNOWN}', which is an open-set task's "
            "answer for all other classes. Rename that class, and add the suite again."
        )
    if len(known) < 2:
        raise InputError(
            f"An open-set task needs two known classes, and its sources in {suite} have only "
            f"{some_classes(known)}."
        )


def _without(store: Store, names: Collection[str]) -> Store:
    """The images of these classes leave their split. Every row keeps its number."""
    if not names:
        return store
    labels = [label for label, name in enumerate(store.manifest.classes) if name in names]
    view = copy(store)
    view.splits = np.where(np.isin(store.labels, labels), UNUSED, store.splits)
    return view


def _renumbered(store: Store, classes: Sequence[str]) -> Store:
    """Labels become positions in `classes`. Any other class takes the last position."""
    positions = {name: position for position, name in enumerate(classes)}
    table = np.array([positions.get(name, len(classes) - 1) for name in store.manifest.classes])
    view = copy(store)
    labels = np.where(store.labels == UNLABELLED, UNLABELLED, table[store.labels])
    view.labels = labels.astype(store.labels.dtype)
    view.manifest = replace(store.manifest, classes=list(classes))
    return view
