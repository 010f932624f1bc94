"""Finds users' own methods: those that packages declare, and the files that a grid names."""

from collections.abc import Iterable
from pathlib import Path

from dabench.errors import InputError
from dabench.methods.registry import Plugin, installed_plugins


def find_plugins(paths: Iterable[str | Path] = ()) -> tuple[Plugin, ...]:
    """Each file once, however many ways it was named."""
    plugins: dict[str, Plugin] = {}
    for plugin in (*installed_plugins(), *(_read(Path(path).expanduser()) for path in paths)):
        plugins.setdefault(plugin.sha256, plugin)
    return tuple(plugins.values())


def _read(path: Path) -> Plugin:
    if not path.is_file():
        raise InputError(f"There is no plugin file {path}.")
    return Plugin(path.name, path.read_bytes())
