"""Grids that are trained in this process by the real worker, without Ray."""

from dabench import __version__
from dabench.orchestrator.execution.composite import compose_missing
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.execution.worker import run_job
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.workspace.data_folder import DataFolder


def finish_grid(grid, workspace, data_dir):
    plan = plan_grid(grid, DataFolder(data_dir), fetch=True)
    workspace.create()
    workspace.save_grid(plan.record)
    options = {"keep": grid.keep, "plugins": plan.plugins, "version": __version__}
    for trial in plan.trials:
        run_job(Job(trial.spec, str(workspace), str(data_dir), **options))
    compose_missing((one.spec for one in plan.composites), workspace, DataFolder(data_dir))
    return plan
