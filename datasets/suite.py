"""What a suite's file declares: its domains, tasks, protocols and recipe.

A domain's reader takes `Files` and yields one `Example` per image:

    def read(files: Files) -> Iterator[Example]:
        listing = files.find("train_labels.txt")  # at any depth, in a folder or an archive
        for name, label in map(str.split, listing.read_text().splitlines()):
            yield Example(listing.parent / name, int(label), "train", name)

- Leave slow work to the thread pool: yield an image's path, or `LazyExamples`, a function that
  returns any number of examples (such as the crops of a frame). The pool decodes on all cores, and
  names every unreadable image. Such a function opens images with `images.read_pixels`, and draws
  random numbers from a seed of its own.
- Call `files.warn` for anything that looks like data and is left out.
- `Domain.size` and `Domain.channels` say how images are stored.
- Raise `Domain.version` when the same files would give other images, labels, splits or groups.
  Users' data is then prepared again, and so is every domain that is built on it.
- To build on a prepared domain, name it in `Domain.needs` and call `files.prepared(name)`.
- Where the classes depend on the edition, give `Suite.read_classes` and label by name.
- Data is `official` if it has `Domain.fingerprint` (`data list --json` prints a domain's), if its
  files have their checksums, or if dabench downloaded it. See `origin.py`.
"""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from dabench.datasets.recipe import Recipe as Recipe
from dabench.datasets.store.manifest import Encoding
from dabench.errors import InputError
from dabench.fields import added_field
from dabench.metrics import OPEN_SET_METRICS

if TYPE_CHECKING:  # these need packages that the training loop must run without
    from dabench.datasets.files.search import Files
    from dabench.datasets.pictures.scales import Scale

UNLABELLED = -1

Split = Literal["train", "test"]


@dataclass(frozen=True)
class Example:
    """One image as a reader yields it."""

    pixels: np.ndarray | Path  # uint8, height × width × channels (1, 3 or RGB-D), or an image file
    label: int | str  # a class's index or name
    split: Split = "train"
    name: str = ""
    group: str = ""  # images of one group, such as a sign's video frames, stay in the same split
    pose: tuple[float, ...] | None = None  # a unit quaternion


LazyExamples = Callable[[], Iterable[Example]]  # slow work, which the thread pool does later


@dataclass(frozen=True)
class PublishedFile:
    name: str
    checksum: str | None = None  # "md5:…" or "sha256:…"
    urls: tuple[str, ...] = ()  # direct links, tried in order
    page: str = ""  # where a person can get it, such as a file-sharing link


@dataclass(frozen=True)
class Domain:
    name: str
    read: Callable[["Files"], Iterable[Example | LazyExamples]]
    files: tuple[PublishedFile, ...] = ()  # empty for a generated domain
    counts: Mapping[Split, int] = field(default_factory=dict)  # images per split, as published
    homepage: str = ""
    licence: str = ""
    citation: str = ""
    stand_in: bool = False  # generated, to replace a data set that is hard to get
    size: int | None = None  # the side that images are resized to; if None, all must have one shape
    channels: Literal[1, 3] = 3  # what an image file is decoded to; arrays keep their own
    scales: Sequence["Scale"] = ()  # for image files that are no plain 8-bit pictures
    encoding: Encoding = "raw"  # "jpeg" for a domain too large to keep decoded
    needs: tuple[str, ...] = ()  # domains to prepare first, such as "digits/mnist"
    fingerprint: str = ""  # what the publisher's data gives when it is prepared
    labelled: bool = True  # a user's domain without training labels can only be a target
    version: int = 1  # of the reader; the top of this file says when to raise it
    mirrors: tuple[PublishedFile, ...] = ()  # archives of a copy, believed only by the fingerprint

    @property
    def downloads(self) -> list[tuple[PublishedFile, ...]]:
        """Each of these has the whole domain. The publisher's files come first."""
        offers = [self.files, *((mirror,) for mirror in self.mirrors)]
        return [files for files in offers if all(file.urls for file in files)]

    @property
    def downloadable(self) -> bool:
        return bool(self.downloads)


@dataclass(frozen=True)
class Protocol:
    """Which images train, validate, are adapted on and are scored.

    `scored` is the target's `test` split, the `adapted` images themselves (transductive), or the
    `rest` of its training split. A protocol is part of a trial's id, so declare any new field
    with `dabench.fields.added_field`.
    """

    scored: Literal["test", "adapted", "rest"] = "test"
    adapted: float = 1.0  # share of the target's training images that a method may see
    validation: float = 0.1  # share of each source that is held out
    by_group: bool = True  # whether splits keep each `Example.group` together
    shares: Mapping[str, float] = field(default_factory=dict)  # per domain: the share that is used
    not_in_target: tuple[str, ...] = added_field(before=())  # classes that the target leaves out
    # In an open-set task, the sources keep the `known` classes, and the target's other classes
    # become one class, `unknown`. If `known` is empty, it is all the classes that the sources have.
    open_set: bool = added_field(before=False)
    known: tuple[str, ...] = added_field(before=())
    ranked_by: str = added_field(before="accuracy")  # the metric that selection rules compare

    def __post_init__(self) -> None:
        for name in "not_in_target", "known":  # JSON gives lists
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @property
    def shifts_classes(self) -> bool:
        return self.open_set or bool(self.not_in_target)

    def as_partial(self, classes: Sequence[str], kept: Collection[str]) -> Self:
        """The target keeps only some of the suite's classes."""
        return replace(self, not_in_target=tuple(name for name in classes if name not in kept))

    def as_open_set(self, known: Sequence[str] = (), unused: Sequence[str] = ()) -> Self:
        """Neither the sources nor the target keep the `unused` classes."""
        classes: dict[str, Any] = {"known": known, "not_in_target": unused}
        return replace(self, open_set=True, ranked_by="hos", **classes)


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
    tasks: tuple[str, ...]  # the tasks that the suite's name alone stands for
    recipe: Recipe
    refinements: Mapping[str, Recipe] = field(default_factory=dict)  # per task or domain name
    protocols: Mapping[str, Protocol] = field(default_factory=lambda: {"default": Protocol()})
    metrics: tuple[str, ...] = ("accuracy",)  # names in `dabench.metrics`
    read_classes: Callable[["Files"], Sequence[str]] | None = None  # overrides `classes`
    added_from: str = ""  # the PATH of a user's own suite
    # Per target domain, how many of its images each other domain has in its training split.
    # None if they were not counted.
    shared_images: Mapping[str, Mapping[str, int]] | None = field(default_factory=dict)
    # Their names, in the same nesting. No score counts them.
    copies: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    # Words for the classes whose stored names do not say enough, as in "a photo of a …".
    class_names: Mapping[str, str] = field(default_factory=dict)

    def readable(self, name: str) -> str:
        """A class in the words that a text tower reads."""
        return self.class_names.get(name) or re.sub(r"(?<=\w)[_-]+(?=\w)", " ", name)

    def domain(self, name: str) -> Domain:
        return next(domain for domain in self.domains if domain.name == name)

    def metrics_under(self, protocol: Protocol) -> tuple[str, ...]:
        """The metrics that a leaderboard shows. The first is the one that ranks."""
        shown = ("auroc", *OPEN_SET_METRICS) if protocol.open_set else self.metrics
        return tuple(dict.fromkeys([protocol.ranked_by, *shown]))

    def warnings_for(self, task: Task) -> list[str]:
        if self.shared_images is None:
            return [
                f"An older dabench added {self.name}, and did not check whether its domains share "
                f"images. To check, run: {add_command(self.name, self.added_from)}"
            ]
        shared = self.shared_images.get(task.target, {})
        return [
            f"In {task}, the source {source} holds {shared[source]:,} of the target's images, "
            "which are not scored."
            for source in task.sources
            if source in shared
        ]

    def copies_in(self, task: Task) -> tuple[str, ...]:
        """The names of the target's images that a source holds too."""
        counted, named = (self.shared_images or {}).get(task.target, {}), self.copies
        if not named and counted.keys() & set(task.sources):
            raise InputError(
                f"In {task}, a source holds some of the target's images. To leave them out of the "
                f"scores, run: {add_command(self.name, self.added_from)}"
            )
        by_source = named.get(task.target, {})
        return tuple(sorted({name for s in task.sources for name in by_source.get(s, ())}))

    def recipe_for(self, task: Task) -> Recipe:
        """The first recipe that exists: the task's, its target's, a source's, the suite's."""
        names = (task.name, task.target, *task.sources)
        return next((self.refinements[n] for n in names if n in self.refinements), self.recipe)


def add_command(name: str, path: str) -> str:
    return f"dabench data add {name} {shlex.quote(path)}"
