"""A publisher's files by name, at whatever level the user pointed to and however packed."""

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dabench.datasets.archives import is_archive, unpack
from dabench.errors import InputError

if TYPE_CHECKING:
    from dabench.datasets.store import Store

# Left by operating systems and tools, as is any name that starts with a dot.
CLUTTER = {
    *("__macosx", "__pycache__", "@eadir", "lost+found"),
    *("$recycle.bin", "system volume information"),
}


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

    def find(self, *patterns: str) -> Path:
        """The first match of `search`, or an error that names what is missing."""
        for path in self.search(*patterns):
            return path
        raise self.missing(" or ".join(patterns))

    def search(self, *patterns: str, optional: bool = False) -> Iterator[Path]:
        """Files and folders whose path ends like a pattern (`a.mat`, `train/*.csv`), in any case.

        The shallowest come first, and `--from` itself counts. This walks the folders, so call it
        for a folder or a list, not for each image. No unknown archive is unpacked for what is
        `optional`.
        """
        endings = [pattern.lower().split("/") for pattern in patterns]
        for root, archive in self._roots(optional):
            for path in _walk(root):
                if any(_ends_like(path, ending) for ending in endings):
                    self.used.add(archive or Path(path))
                    yield Path(path)

    def prepared(self, name: str) -> "Store":
        """A domain named in `Domain.needs`."""
        return self.stores[name]

    def missing(self, what: str) -> NotAvailable:
        return NotAvailable(f"There is no {what} in {', '.join(map(str, self.sources))}.")

    def _roots(self, optional: bool) -> Iterator[tuple[Path, Path | None]]:
        """Other archives come last: a data folder may hold large ones of other datasets."""
        published = [path for path in self._archives if path.name in self.published]
        others = [path for path in self._archives if path.name not in self.published]
        yield from ((self._unpack(path), path) for path in published)
        yield from ((path, None) for path in self.sources if path not in self._archives)
        for path in others:
            if path in self._unpacked or not optional:
                yield self._unpack(path), path

    @cached_property
    def _archives(self) -> list[Path]:
        return [Path(path) for root in self.sources for path in _walk(root) if is_archive(path)]

    def _unpack(self, archive: Path) -> Path:
        if archive not in self._unpacked:
            # Named for the archive, whose content may have no top folder.
            folder = self._scratch / str(len(self._unpacked)) / archive.name.split(".")[0]
            unpack(archive, folder)
            self._unpacked[archive] = folder
        return self._unpacked[archive]


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in _entries(str(folder)) if entry.is_dir()]


def files_under(folder: Path, suffixes: Sequence[str]) -> Iterator[Path]:
    """The files of these types at any depth, in a fixed order."""
    for path in _walk(folder):
        if path.lower().endswith(tuple(suffixes)) and not Path(path).is_dir():
            yield Path(path)


def _walk(root: Path) -> Iterator[str]:
    """The root and everything in it, level by level. Links are followed, but not in circles."""
    yield str(root)
    queue: deque[tuple[str, set[Path]]] = deque()
    if root.is_dir():
        queue.append((str(root), {root.resolve()}))
    while queue:
        folder, ancestors = queue.popleft()
        for entry in _entries(folder):
            yield entry.path
            if entry.is_dir() and (real := Path(entry).resolve()) not in ancestors:
                queue.append((entry.path, ancestors | {real}))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if not is_clutter(e.name)), key=lambda e: e.name)


def _ends_like(path: str, ending: list[str]) -> bool:
    parts = path.lower().split("/")[-len(ending) :]
    return len(parts) == len(ending) and all(map(fnmatchcase, parts, ending))
