"""Every grid of a workspace, with its state, date and size."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from dabench.orchestrator.housekeeping.inventory import Inventory
from dabench.orchestrator.records.result import Result


@dataclass(frozen=True)
class ListedGrid:
    name: str
    state: str  # starting, running, done, failed, stopped or damaged
    trials: int = 0
    finished: int = 0  # trials that need no more training
    date: str | None = None  # when it was last started or imported
    bytes: int = 0
    own_bytes: int = 0  # of the files that no other grid uses


def list_grids(inventory: Inventory) -> list[ListedGrid]:
    """The newest comes last."""
    stored = [_listed(inventory, name) for name in inventory.grids]
    starting = sorted(inventory.claims.grids - inventory.grids.keys())
    return [
        *sorted(stored, key=lambda grid: inventory.date(grid.name)),
        *(ListedGrid(name, "starting") for name in starting),
    ]


def _listed(inventory: Inventory, name: str) -> ListedGrid:
    parts, states = inventory.parts_of(name), _trial_states(inventory, name)
    if name in inventory.claims.grids:
        state = "running"
    elif inventory.grids[name] is None:
        state = "damaged"
    else:
        state = next((state for state in ("damaged", "stopped", "failed") if states[state]), "done")
    tables = sum(info.size for _, files in inventory.own_files(name) for info in files.values())
    return ListedGrid(
        name,
        state,
        trials=states.total(),
        finished=states["done"],
        date=datetime.fromtimestamp(inventory.date(name)).astimezone().isoformat("T", "seconds"),
        bytes=tables + inventory.size(parts),
        own_bytes=tables + inventory.size(part for part in parts if inventory.users[part] == 1),
    )


def _trial_states(inventory: Inventory, name: str) -> Counter[str]:
    states: Counter[str] = Counter()
    if grid := inventory.grids[name]:
        for trial_id, entry in grid.trials.items():
            if (result := inventory.results.get(f"trials/{trial_id}", Result())) is None:
                states["damaged"] += 1
            elif result.status in ("failed", "diverged"):
                states["failed"] += 1
            else:
                states["done" if grid.settled(entry, result) else "stopped"] += 1
    return states
