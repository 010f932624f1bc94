"""The text of the plugins that trials ran. It is kept as a record, and dabench never runs it."""

from collections.abc import Iterable

from dabench.methods.plugins.source import Plugin
from dabench.orchestrator.workspace.workspace import Workspace


def plugin_folder(sha256: str) -> str:
    return f"plugins/{sha256[:16]}"


def save_plugins(workspace: Workspace, plugins: Iterable[Plugin]) -> None:
    for plugin in plugins:
        for path, source in plugin.files.items():
            workspace.folder.write(f"{plugin_folder(plugin.sha256)}/{path}", source)
