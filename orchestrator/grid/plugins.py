"""Finds users' own methods: the files that a grid names, and those that packages declare."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from dabench.errors import InputError
from dabench.methods.registry import Plugin

ENTRY_POINTS = "dabench.methods"


def find_plugins(paths: Iterable[str | Path] = ()) -> tuple[Plugin, ...]:
    """Each file once, however many ways it was named."""
    plugins = (_read(Path(path).expanduser()) for path in (*_installed(), *paths))
    return tuple({plugin.sha256: plugin for plugin in plugins}.values())


def _read(path: Path) -> Plugin:
    if not path.is_file():
        raise InputError(f"There is no plugin file {path}.")
    return Plugin(path.name, path.read_bytes())


@cache
def _installed() -> list[str]:
    files = []
    for point in entry_points(group=ENTRY_POINTS):
        try:
            found = find_spec(point.module)
        except ImportError:
            found = None
        if not (found and found.origin):
            raise InputError(
                f"The {ENTRY_POINTS} entry point '{point.name}' names the module {point.module}, "
                "which is not installed. Reinstall or remove its package."
            )
        files.append(found.origin)
    return files
