"""Two runs at once under one name, such as `default`, write the same tables."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from dabench.log import log
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.workspace.workspace import Workspace

ADVICE = "No trial is lost. To keep the tables of both, give each grid its own --name."


@contextmanager
def name_in_use(workspace: Workspace, name: str) -> Iterator[None]:
    """Warns if another process on this machine is running a grid of this name."""
    (folder := workspace.local / ".locks").mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f"run-{name}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        _warn(f"Another grid named {name} is running, and the last to end replaces the tables.")
    except (OSError, NotImplementedError):
        pass  # some network file systems have no locks, and `restore_record` warns there too
    try:
        yield
    finally:
        lock.release()


def restore_record(workspace: Workspace, grid: GridRecord) -> None:
    """Call this before saving a grid's tables, so that they and its record describe one grid."""
    if workspace.folder.read(f"grids/{grid.name}/grid.json") != grid.to_json():
        _warn(f"Another grid ran as {grid.name} in the meantime. This one replaces its tables.")
        workspace.save_grid(grid)


def _warn(warning: str) -> None:
    log.warning(f"{warning} {ADVICE}")
