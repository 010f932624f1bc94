"""Walks folders in a fixed order, past what tools leave behind in them."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

# Folders that operating systems and tools leave behind. Names that start with a dot count too.
CLUTTER = {
    *("__macosx", "__pycache__", "@eadir", "lost+found"),
    *("$recycle.bin", "system volume information"),
}


def some_of(things: Sequence[object], most: int = 8) -> str:
    more = f" and {len(things) - most:,} more" if len(things) > most else ""
    return ", ".join(map(str, things[:most])) + more


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in _entries(str(folder)) if entry.is_dir()]


def files_under(folder: Path, suffixes: Sequence[str]) -> Iterator[Path]:
    """The files of these types at any depth, in a fixed order."""
    for path in walk(folder):
        if path.lower().endswith(tuple(suffixes)) and not Path(path).is_dir():
            yield Path(path)


def walk(root: Path) -> Iterator[str]:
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
