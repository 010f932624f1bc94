"""Writes a file whole or not at all, whenever the process or the machine dies."""

import os
import re
import uuid
from collections.abc import Callable
from pathlib import Path


def write_whole(
    path: Path, content: bytes, place: Callable[[Path, Path], object] = os.replace
) -> None:
    """With `place=os.link`, a file that exists stays, and FileExistsError is raised."""
    staged = staged_beside(path)
    staged.parent.mkdir(parents=True, exist_ok=True)
    try:
        with staged.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        place(staged, path)
    finally:
        staged.unlink(missing_ok=True)


def staged_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.part")


def is_staged(name: str) -> bool:
    """Whether this file is being written, or its writer was killed."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}\.part", name.rpartition("/")[2]))
