"""How long trials will take, from those that the workspace has seen."""

from collections import defaultdict
from collections.abc import Iterable

from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.workspace.workspace import Workspace

ENOUGH_TRIALS = 50  # per grid, backbone and method; reading every result would be slow

Key = tuple[str, ...]


def estimate_seconds(entries: Iterable[Entry], workspace: Workspace) -> list[float | None]:
    """For each trial: its work at the pace of its method and backbone, or else of its backbone."""
    entries = list(entries)
    earlier = _earlier_trials(workspace, {entry.hparams.backbone for entry in entries})
    seconds: dict[Key, float] = defaultdict(float)
    work: dict[Key, float] = defaultdict(float)
    for trial_id, result in workspace.results(earlier).items():
        if result.status == "done":
            for key in _keys(earlier[trial_id]):
                seconds[key] += result.wall_seconds
                work[key] += earlier[trial_id].work
    return [
        next((entry.work * seconds[key] / work[key] for key in _keys(entry) if work[key]), None)
        for entry in entries
    ]


def duration(seconds: float) -> str:
    """With two significant digits, because an estimate has no more."""
    unit, size = next(
        (unit, size)
        for unit, size in (("hours", 3600), ("minutes", 60), ("seconds", 1))
        if seconds >= 2 * size or size == 1
    )
    return f"{float(f'{seconds / size:.2g}'):,.10g} {unit}"


def _keys(entry: Entry) -> tuple[Key, Key]:
    """The groups of similar trials that a trial belongs to, the most similar first."""
    return (entry.hparams.backbone, entry.method), (entry.hparams.backbone,)


def _earlier_trials(workspace: Workspace, backbones: set[str]) -> dict[str, Entry]:
    """An evenly spread sample of the workspace's trials with these backbones, by id."""
    groups: dict[Key, list[Entry]] = defaultdict(list)
    for grid in workspace.grids() if backbones else ():
        for entry in grid.trials.values():
            if entry.hparams.backbone in backbones:
                groups[grid.name, entry.hparams.backbone, entry.method].append(entry)
    return {
        entry.trial_id: entry
        for group in groups.values()
        for entry in group[:: max(1, len(group) // ENOUGH_TRIALS)]
    }
