"""Turns a plan's trials into jobs."""

from dabench import __version__
from dabench.orchestrator.execution.fitness import libraries_for
from dabench.orchestrator.execution.job import Job, Race, Share
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.plan import Plan, PlannedTrial
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from dabench.source import source_digest


def job_for(
    plan: Plan,
    trial: PlannedTrial,
    share: Share,
    workspace: Workspace,
    data: DataFolder,
    checkpoint_every: float | None = None,
    on_cluster: bool = False,
) -> Job:
    race, shared = _race(plan.grid, trial.entry), trial.shared_stage
    is_first_stage = bool(shared and shared.steps < trial.spec.loop.steps)
    if race and not is_first_stage:  # a race must see each evaluation when it happens
        shared = None
    return Job(
        trial.spec,
        workspace.folder.uri,
        data.folder.uri,
        share,
        keep=plan.grid.keep,
        plugins=plan.plugins,
        checkpoint_every=checkpoint_every,
        copy_data=on_cluster,
        version=__version__,
        source=source_digest() if on_cluster else "",
        libraries=libraries_for([trial.spec.hparams.backbone]),
        race=race,
        shared=shared and shared.on("gpu" if share.gpus else f"cpu{share.cpus}"),
        # Later grids often try variants of a default configuration. Other stages are not worth
        # their disk space once this grid is done with them.
        keeps_shared=is_first_stage and trial.entry.sample == 0,
    )


def _race(grid: Grid, entry: Entry) -> Race | None:
    if not grid.search.early_stopping:
        return None
    parts = entry.suite, entry.task, entry.method, entry.variant, str(entry.seed)
    return Race("/".join(parts), grid.selection, protected=entry.sample == 0)
