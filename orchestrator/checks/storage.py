"""How a node finds out whether it shares the driver's folders."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from dabench.orchestrator.workspace.storage import Folder


@dataclass(frozen=True)
class Storage:
    """Files that the driver sees, and that every node must see too."""

    workspace: str
    marker: str
    data: str
    data_paths: list[str]


@contextmanager
def marked(workspace: Folder, data: Folder) -> Iterator[Storage]:
    """A node shares a folder if it sees the driver's files. An empty folder is given a marker."""
    marker = f".probe-{uuid.uuid4().hex}"
    suites = [name for name in data.names() if not name.startswith(".")]
    paths = [f"{s}/{name}" for s in suites for name in data.names(s) if name.endswith(".json")]
    with ExitStack() as markers:
        for folder in [workspace] if paths else [workspace, data]:
            folder.write(marker, b"")
            markers.callback(folder.remove, marker)
        yield Storage(workspace.uri, marker, data.uri, paths or [marker])
