"""Finds users' own methods: those that packages declare, and the files that a grid names."""

from collections.abc import Iterable
from pathlib import Path

from dabench.methods.networks.backbones import offer
from dabench.methods.plugins.backbones import backbones_of
from dabench.methods.plugins.source import Plugin, installed_plugins, read_plugin


def find_plugins(paths: Iterable[str | Path] = ()) -> tuple[Plugin, ...]:
    """Each file once, however many ways it was named. Their backbones become known by name."""
    plugins: dict[str, Plugin] = {}
    named = (read_plugin(Path(path).expanduser()) for path in paths)
    for plugin in (*installed_plugins(), *named):
        plugins.setdefault(plugin.sha256, plugin)
    offer(backbone for plugin in plugins.values() for backbone in backbones_of(plugin))
    return tuple(plugins.values())
