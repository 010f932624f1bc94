"""Makes a backbone known in a process when its name alone is not enough to build it."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from dabench.methods.networks.backbones import CLIP, HF, Backbone, remember, remember_defined
from dabench.methods.networks.backbones.own import Network, plugin_backbone
from dabench.methods.plugins.loader import run_plugin
from dabench.methods.plugins.source import Plugin


@cache
def backbones_of(plugin: Plugin) -> list[Backbone]:
    """Each named Network subclass that the plugin's main file defines or imports."""
    classes = (value for value in vars(run_plugin(plugin)).values() if isinstance(value, type))
    return [
        plugin_backbone(kind, str(Path(plugin.folder, plugin.filename)), plugin.sha256)
        for kind in dict.fromkeys(classes)
        if issubclass(kind, Network) and "name" in vars(kind)
    ]


def restore_backbone(name: str, definition: str, plugins: Iterable[Plugin]) -> None:
    """Prepare a worker to build the backbone that a spec names."""
    if name.startswith((HF, CLIP)):
        remember_defined(name, definition)
    for plugin in plugins:
        for backbone in backbones_of(plugin):
            remember(backbone)
