"""What running a grid would do, found without downloading or training anything."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from dabench.methods.networks.backbones import find_backbone
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.estimate import estimate_seconds
from dabench.orchestrator.grid.footprint import Footprint, footprint
from dabench.orchestrator.grid.plan import Plan, count_trials, plan_grid
from dabench.orchestrator.grid.resolve import Cell
from dabench.orchestrator.grid.workload import Workload, workloads
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class CellOutlook:
    task: str
    method: str
    variant: str
    hparams: Mapping[str, Any]  # of sample 0
    trials: int
    to_train: int
    trial_ids: list[str]  # none until its data and weights are at hand
    added: bool  # as another row's matched baseline


@dataclass(frozen=True)
class Timing:
    """The time of all the trials to train, from steps that were timed on this machine."""

    seconds: float  # one trial after another
    seconds_here: float  # with all the cores or GPUs of this machine in use
    devices: list[str]
    failures: list[str]  # the trials that could not be timed, and so are not counted


Timer = Callable[[Plan, Sequence[Workload], DataFolder], Timing]


@dataclass(frozen=True)
class Outlook:
    name: str
    trials: int
    to_train: int
    estimated: int  # how many trials to train have a time estimate, from earlier trials
    seconds: float  # the sum of those estimates
    cells: list[CellOutlook]
    missing: Mapping[str, str]
    warnings: list[str]
    footprint: Footprint
    timing: Timing | None
    hints: list[str]


def look_ahead(
    grid: Grid,
    workspace: Workspace,
    data: DataFolder,
    retry_failed: bool,
    timer: Timer | None = None,
) -> Outlook:
    plan = plan_grid(grid, data)
    left = plan.to_train(workspace.results(plan.record.trials), retry_failed)
    ids: dict[Cell, list[str]] = {cell: [] for cell in plan.cells}
    for trial in plan.trials:
        ids[trial.cell].append(trial.spec.id)
    to_train = Counter(trial.cell for trial in left)
    cells = [
        CellOutlook(
            str(cell.task),
            cell.row.method.name,
            cell.row.variant,
            cell.hparams,
            trials=count_trials(grid, cell),
            to_train=to_train[cell] if ids[cell] else count_trials(grid, cell),
            trial_ids=ids[cell],
            added=cell.row.added,
        )
        for cell in plan.cells
    ]
    for made in plan.composite_cells:
        own = [composite.spec.id for composite in plan.composites if composite.cell is made]
        row = str(made.task), made.row.method.name, made.row.variant, made.hparams
        cells.append(CellOutlook(*row, len(made.seeds), to_train=0, trial_ids=own, added=False))
    times = [t for t in estimate_seconds((trial.entry for trial in left), workspace) if t]
    work = workloads(plan, left)
    return Outlook(
        grid.name,
        trials=sum(cell.trials for cell in cells),
        to_train=sum(cell.to_train for cell in cells),
        estimated=len(times),
        seconds=sum(times),
        cells=cells,
        missing=plan.missing,
        warnings=plan.warnings,
        footprint=footprint(plan, work, data),
        timing=timer(plan, work, data) if timer else None,
        hints=_bfloat16_hints(grid, work),
    )


def _bfloat16_hints(grid: Grid, work: Sequence[Workload]) -> list[str]:
    """Only a large network gains, and only on a device that computes in bfloat16 itself."""
    full = (load.hparams for load in work if load.hparams.loop.precision == "float32")
    if all(
        find_backbone(name).small for name in {keys.backbone for keys in full if not keys.frozen}
    ):
        return []
    if grid.resources.gpus != 0 and torch.cuda.is_available():
        device, native = "GPU", torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device, native = "CPU", torch.cpu._is_avx512_bf16_supported()  # so has every CPU with AMX
    hint = (
        f"This machine's {device} computes in bfloat16, so --set precision=bfloat16 should train "
        "faster here. It gives new trials, with slightly different numbers."
    )
    return [hint] if native else []
