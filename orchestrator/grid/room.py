"""Refuses a grid that may not fit on its disks, before anything is downloaded or trained."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from rich.filesize import decimal

from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.orchestrator.grid.footprint import footprint
from dabench.orchestrator.grid.plan import Plan, PlannedTrial
from dabench.orchestrator.grid.workload import workloads
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace


def check_room(
    plan: Plan, left: Sequence[PlannedTrial], workspace: Workspace, data: DataFolder
) -> None:
    """A bucket has no limit, but remote data is prepared on this machine first."""
    size = footprint(plan, workloads(plan, left), data)
    needs = [(data.local, size.data_bytes)]
    needs += [] if workspace.folder.remote else [(workspace.local, size.workspace_bytes)]
    wanted = (need for need in needs if need[1])
    for on_one_disk in grouped(wanted, lambda need: _existing(need[0]).stat().st_dev):
        free = shutil.disk_usage(_existing(on_one_disk[0][0])).free
        if sum(count for _, count in on_one_disk) > free:
            shares = " and ".join(f"{decimal(count)} in {path}" for path, count in on_one_disk)
            raise InputError(
                f"{plan.grid.name} needs up to {shares}, and that disk has {decimal(free)} free. "
                "Give --workspace or --data-dir on a larger disk, or run a part of the grid at a "
                "time, with `dabench grid delete --weights` in between. To start all the same, "
                "give --ignore-disk."
            )


def _existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())
