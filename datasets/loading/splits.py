"""A protocol and a seed choose the rows of each part. No split looks at a label."""

from dataclasses import dataclass, replace

import numpy as np

from dabench.datasets.store.store import Store
from dabench.datasets.suite import Protocol
from dabench.errors import InputError
from dabench.seeds import derive_seed

SUPERVISED_SHARE = 0.8  # of the target's images that a supervised method trains on


@dataclass(frozen=True)
class Part:
    """Some rows of a prepared domain."""

    store: Store
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)


def split_source(store: Store, protocol: Protocol, seed: int) -> tuple[Part, Part]:
    """A source's images to train on, and those held out to validate."""
    return hold_out(_training_images(store, protocol, seed), protocol, seed)


def split_target(store: Store, protocol: Protocol, seed: int) -> tuple[Part, Part]:
    """The target's images that a method may adapt on, and those that are scored."""
    pool = _training_images(store, protocol, seed)
    adapted, rest = _cut(pool, protocol.adapted, protocol, seed, "adapted")
    test = Part(store, np.flatnonzero(store.splits == "test"))
    scored = {"test": test, "adapted": adapted, "rest": rest}[protocol.scored]
    if not len(scored):
        raise InputError(f"{_name(store)} has no images to score under this protocol.")
    return adapted, scored


def hold_out(part: Part, protocol: Protocol, seed: int) -> tuple[Part, Part]:
    validation, train = _cut(part, protocol.validation, protocol, seed, "validation")
    return train, validation


def inductive(protocol: Protocol) -> Protocol:
    """The protocol for a method that trains on target labels: it is scored on other images."""
    if protocol.scored == "adapted":
        return replace(protocol, scored="rest", adapted=SUPERVISED_SHARE)
    return protocol


def _training_images(store: Store, protocol: Protocol, seed: int) -> Part:
    part = Part(store, np.flatnonzero(store.splits == "train"))
    if not len(part):
        raise InputError(f"{_name(store)} has no training images.")
    share = protocol.shares.get(store.manifest.domain, 1.0)
    return _cut(part, share, protocol, seed, "subset")[0]


def _cut(part: Part, share: float, protocol: Protocol, seed: int, why: str) -> tuple[Part, Part]:
    """A random share of a part and the rest of it; neither is empty if the share is below 1."""
    if share >= 1:
        return part, Part(part.store, part.rows[:0])
    groups = part.store.groups[part.rows] if protocol.by_group else part.rows
    distinct = np.unique(groups)
    if len(distinct) < 2:
        raise InputError(f"{_name(part.store)} has too few images to hold some out.")
    random = np.random.RandomState(derive_seed(seed, why, part.store.manifest.domain))
    count = min(max(round(share * len(distinct)), 1), len(distinct) - 1)
    chosen = np.isin(groups, random.permutation(distinct)[:count])
    return Part(part.store, part.rows[chosen]), Part(part.store, part.rows[~chosen])


def _name(store: Store) -> str:
    return f"{store.manifest.suite}/{store.manifest.domain}"
