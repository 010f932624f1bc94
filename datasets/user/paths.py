"""From the paths that a list or table gives to the files on this machine."""

import os
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from dabench.log import log

SAMPLE = 20  # paths that are tried, to learn where a list's images lie


def locate_all(
    listing: Path,
    typed: Sequence[str],
    folders: Sequence[Sequence[Path]],
) -> tuple[list[Path], bool]:
    """The file for each path, and whether the paths are those of another machine.

    `folders` gives, per path, the folders that it may be relative to. If the paths lead nowhere,
    the folders that they all start with are dropped, as few as possible.
    """
    found = list(map(_locate, typed, folders))
    if any(map(os.path.exists, found)):
        return found, False
    shared = shared_folders(typed)
    for dropped in range(1, len(shared) + 1):
        ends = ["/".join(parts_of(path)[dropped:]) for path in typed]
        if any(map(os.path.exists, map(_locate, ends[:SAMPLE], folders))):
            found = list(map(_locate, ends, folders))
            log.warning(
                f"The paths in {listing} start with {Path(*shared[:dropped])}, where there are no "
                f"such files. They are read without that start, as in {found[0]}."
            )
            return found, True
    return found, False


def shared_folders(typed: Sequence[str]) -> list[str]:
    """The folders that all these paths start with."""
    levels = zip(*(parts_of(path)[:-1] for path in typed), strict=False)
    return [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]


def parts_of(typed: str) -> tuple[str, ...]:
    return Path(typed.replace("\\", "/")).parts


def _locate(typed: str, folders: Sequence[Path]) -> Path:
    """The file in the first folder that has it. A missing file is reported later."""
    path = typed.replace("\\", "/")
    if path.startswith("~/"):
        path = str(Path(path).expanduser())
    # macOS stores an accent apart from its letter, and other systems do not.
    forms = dict.fromkeys([path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))])
    candidates = (folder / form for folder in folders for form in forms)
    return next(filter(os.path.exists, candidates), folders[0] / path)
