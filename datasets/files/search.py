"""Finds a publisher's files by name, at any depth of the user's folder or archive."""

import filecmp
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from dabench.datasets.files.archives import is_archive, unpack
from dabench.datasets.files.folders import some_of, walk
from dabench.errors import InputError
from dabench.log import log

if TYPE_CHECKING:
    from dabench.datasets.store.store import Store


class NotAvailable(InputError):
    """The files are not where the user pointed, or have no direct download."""


class Files:
    """What a reader may read. An archive is unpacked into `scratch` when first searched."""

    def __init__(self, sources: Sequence[Path], scratch: Path) -> None:
        self.sources = sources
        self.published: Sequence[str] = ()  # archives of these names are searched first
        self.stores: Mapping[str, Store] = {}
        self.used: set[Path] = set()  # each file found, or the archive that held it
        self._scratch = scratch
        self._unpacked: dict[Path, Path] = {}
        self._said: set[str] = set()

    def find(self, *patterns: str) -> Path:
        """Like `choose`, but finding nothing is an error."""
        if found := self.choose(*patterns):
            return found
        raise self.missing(" or ".join(patterns))

    def choose(
        self, *patterns: str, fits: Callable[[Path], bool] = bool, optional: bool = False
    ) -> Path | None:
        """The first match of `search` that `fits`. Matches in two places are an error.

        Matches count as one place if they differ only in the part that a pattern covers, as the
        images of `train/*.jpg` do.
        """
        for root, archive in self._roots(optional):
            places: dict[Path, Path] = {}
            for path, ending in _matches(root, patterns):
                place = (path if path.is_dir() else path.parents[len(ending) - 1]).resolve()
                if place not in places and fits(path):
                    places[place] = path
            if places:
                chosen = self._only_one(places, archive)
                self.used.add(archive or chosen)
                if archive and archive not in self.sources:
                    self._name_archive(archive)
                return chosen
        return None

    def search(self, *patterns: str, optional: bool = False) -> Iterator[Path]:
        """Files and folders whose path ends like a pattern (`a.mat`, `train/*.csv`), in any case.

        The shallowest come first, and `--from` itself counts. This walks the folders, so call it
        for a folder or a list, not for each image. With `optional`, no archive with an unknown
        name is unpacked.
        """
        for root, archive in self._roots(optional):
            for path, _ in _matches(root, patterns):
                self.used.add(archive or path)
                yield path

    def prepared(self, name: str) -> "Store":
        """A domain named in `Domain.needs`."""
        return self.stores[name]

    def missing(self, what: str) -> NotAvailable:
        return NotAvailable(f"There is no {what} in {', '.join(map(str, self.sources))}.")

    def warn(self, message: str) -> None:
        self._once(message, log.warning)

    def shown(self, path: Path) -> Path:
        """The path as the user knows it: within its archive, not in the scratch folder."""
        for archive, folder in self._unpacked.items():
            if path.is_relative_to(folder):
                return archive / path.relative_to(folder)
        return path

    def _once(self, message: str, say: Callable[[str], None]) -> None:
        """However many domains it concerns."""
        if message not in self._said:
            self._said.add(message)
            say(message)

    def _only_one(self, places: Mapping[Path, Path], archive: Path | None) -> Path:
        """The first match wins over identical files, and over matches in its own subfolders."""
        (first_place, first), *others = places.items()
        for place, other in others:
            is_copy = first.is_file() and filecmp.cmp(first, other, shallow=False)
            if not is_copy and not place.is_relative_to(first_place):
                listed = "".join(f"  {self.shown(path)}\n" for path in places.values())
                way_out = "Unpack the archive. Then give" if archive else "Give"
                raise InputError(
                    f"More than one of these fits:\n{listed}"
                    f"{way_out} --from a folder that holds only the right one."
                )
            self.warn(f"{self.shown(first)} is read, and {self.shown(other)} is not.")
        return first

    def _name_archive(self, archive: Path) -> None:
        """The search ends at the first archive that fits, so the user must learn which it was."""
        unopened = [path.name for path in self._archives if path not in self._unpacked]
        if unopened and archive.name not in self.published:
            self.warn(f"{archive} is read. These were not opened: {some_of(unopened)}.")
        else:
            self._once(f"Reading {archive}.", partial(print, file=sys.stderr))

    def _roots(self, optional: bool) -> Iterator[tuple[Path, Path | None]]:
        """Each folder to search, and the archive that it came from.

        Archives with unknown names come last: they may be large, and hold other data sets.
        """
        published = [path for path in self._archives if path.name in self.published]
        others = [path for path in self._archives if path.name not in self.published]
        yield from ((self._unpack(path), path) for path in published)
        yield from ((path, None) for path in self.sources if path not in self._archives)
        for path in others:
            if path in self._unpacked or not optional:
                yield self._unpack(path), path

    @cached_property
    def _archives(self) -> list[Path]:
        return [Path(path) for root in self.sources for path in walk(root) if is_archive(path)]

    def _unpack(self, archive: Path) -> Path:
        if archive not in self._unpacked:
            # The folder has the archive's name, because the content may have no top folder.
            folder = self._scratch / str(len(self._unpacked)) / archive.name.split(".")[0]
            unpack(archive, folder)
            self._unpacked[archive] = folder
        return self._unpacked[archive]


def _matches(root: Path, patterns: Sequence[str]) -> Iterator[tuple[Path, list[str]]]:
    """Each path that ends like a pattern, with the parts of that pattern."""
    endings = [pattern.lower().split("/") for pattern in patterns]
    for path in walk(root):
        if ending := next((ending for ending in endings if _ends_like(path, ending)), None):
            yield Path(path), ending


def _ends_like(path: str, ending: list[str]) -> bool:
    parts = path.lower().split("/")[-len(ending) :]
    return len(parts) == len(ending) and all(map(fnmatchcase, parts, ending))
