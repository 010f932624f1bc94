"""What a suite's file declares: its domains, tasks, protocols and recipe."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

UNLABELLED = -1

Split = Literal["train", "test"]
Origin = Literal["official", "modified", "stand_in", "user"]
Metric = Literal["accuracy", "class_accuracy", "angle_error"]


@dataclass(frozen=True)
class Example:
    """One image as a reader yields it."""

    pixels: np.ndarray  # uint8, height × width × channels: 1 grey, 3 RGB, 4 RGB-D
    label: int
    split: Split = "train"
    name: str = ""
    group: str = ""  # images of one group, such as a sign's track, are never split apart
    pose: tuple[float, ...] | None = None  # a unit quaternion


@dataclass(frozen=True)
class PublishedFile:
    name: str
    checksum: str | None = None  # "md5:…" or "sha256:…"
    urls: tuple[str, ...] = ()  # direct links, tried in order


@dataclass(frozen=True)
class Domain:
    name: str
    read: Callable[[Path], Iterable[Example]]  # from a folder with the publisher's files
    files: tuple[PublishedFile, ...] = ()
    counts: Mapping[Split, int] = field(default_factory=dict)  # as published
    homepage: str = ""
    licence: str = ""
    citation: str = ""
    stand_in: bool = False


@dataclass(frozen=True)
class Protocol:
    """Which images train, validate, are adapted on and are scored.

    `scored` is the target's `test` split, the `adapted` images themselves (transductive), or the
    `rest` of its training split.
    """

    scored: Literal["test", "adapted", "rest"] = "test"
    adapted: float = 1.0  # share of the target's training images that a method may see
    validation: float = 0.1  # share of each source that is held out
    by_group: bool = True
    shares: Mapping[str, float] = field(default_factory=dict)  # of these domains' training images


@dataclass(frozen=True)
class Recipe:
    """The defaults that every method starts from on a task. Each is a grid key."""

    backbone: str
    image_size: int
    steps: int
    batch_size: int
    lr: float
    optimizer: str = "adam"
    weight_decay: float = 0.0
    augment: str = "none"
    protocol: str = "default"


@dataclass(frozen=True)
class Task:
    suite: str
    sources: tuple[str, ...]
    target: str
    name: str  # within its suite: `mnist:usps`, `rest:sketch`

    @property
    def domains(self) -> tuple[str, ...]:
        return (*self.sources, self.target)

    def __str__(self) -> str:
        return f"{self.suite}/{self.name}"


@dataclass(frozen=True)
class Suite:
    name: str
    description: str
    classes: tuple[str, ...]
    domains: tuple[Domain, ...]
    tasks: tuple[str, ...]  # what the bare suite's name means
    recipe: Recipe
    refinements: Mapping[str, Recipe] = field(default_factory=dict)  # by task or domain name
    protocols: Mapping[str, Protocol] = field(default_factory=lambda: {"default": Protocol()})
    metrics: tuple[Metric, ...] = ("accuracy",)

    def domain(self, name: str) -> Domain:
        return next(domain for domain in self.domains if domain.name == name)

    def recipe_for(self, task: Task) -> Recipe:
        """The task's own recipe, else its target's, a source's or the suite's."""
        names = (task.name, task.target, *task.sources)
        return next((self.refinements[n] for n in names if n in self.refinements), self.recipe)
