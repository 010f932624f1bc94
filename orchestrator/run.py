"""From a grid to its leaderboard: plan, train what is missing, rank."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import torch

from dabench.errors import RunAborted
from dabench.log import log
from dabench.methods.networks.backbones import find_backbone
from dabench.orchestrator.execution.composite import compose_missing
from dabench.orchestrator.execution.features import compute_features
from dabench.orchestrator.execution.in_process import InProcess
from dabench.orchestrator.execution.interrupts import signals_as_interrupt
from dabench.orchestrator.execution.job_queue import JobQueue
from dabench.orchestrator.execution.monitor import Monitor
from dabench.orchestrator.execution.planned_jobs import job_for
from dabench.orchestrator.execution.progress import Progress
from dabench.orchestrator.execution.ray.on_ray import OnRay, start_ray
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.plan import Plan, PlannedTrial, plan_grid
from dabench.orchestrator.grid.room import check_room
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.tracking.tracker import Tracker
from dabench.orchestrator.wording import count_of_trials
from dabench.orchestrator.workspace.claims import using
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.late_scores import with_late_scores
from dabench.orchestrator.workspace.name_clash import name_in_use, restore_record
from dabench.orchestrator.workspace.parts import parts_of_grid, parts_used_by
from dabench.orchestrator.workspace.plugin_texts import save_plugins
from dabench.orchestrator.workspace.storage import DiskFull, StorageError
from dabench.orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class RunOptions:
    """How a grid runs. None of this changes a trial's numbers or its id."""

    address: str | None = None
    tracking_uri: str | None = None
    retry_failed: bool = False
    checkpoint_every: float | None = None
    in_process: bool = False  # without Ray, so `address` is not used
    ignore_disk: bool = False


def run(grid: Grid, workspace: Workspace, data: DataFolder, options: RunOptions) -> Tables:
    """However it ends, the workspace's tables and MLflow show how far each trial came."""
    with using(workspace, grid.name) as claim:
        plan = _plan_and_fetch(grid, workspace, data, options)
        tracker = Tracker(workspace, plan.record, options.tracking_uri)
        claim.need([grid.name], _parts_needed(plan))
        return _run(plan, workspace, data, options, tracker)


def _plan_and_fetch(
    grid: Grid, workspace: Workspace, data: DataFolder, options: RunOptions
) -> Plan:
    """Whatever can be refused without the missing data is refused before it is downloaded."""
    plan = plan_grid(grid, data)
    data.remove_abandoned()
    if not options.ignore_disk:
        left = plan.to_train(workspace.results(plan.record.trials), options.retry_failed)
        with torch.random.fork_rng(devices=[]):  # this builds models
            check_room(plan, left, workspace, data)
    return plan_grid(grid, data, fetch=True) if plan.missing or data.folder.remote else plan


def _parts_needed(plan: Plan) -> set[str]:
    parts = parts_of_grid(plan.record)
    for trial in plan.trials:
        stage = trial.shared_stage
        parts |= parts_used_by(trial.spec, stage.name if stage else "")
    return parts


def _run(
    plan: Plan, workspace: Workspace, data: DataFolder, options: RunOptions, tracker: Tracker
) -> Tables:
    grid = plan.grid
    results = workspace.results(plan.record.trials)
    missing = plan.to_train(results, options.retry_failed)
    for warning in plan.warnings:
        log.warning(warning)
    trials = count_of_trials(len(results))
    print(f"{grid.name}: {trials}, {len(missing)} to train.", file=sys.stderr)

    workspace.create()
    save_plugins(workspace, plan.plugins)
    with signals_as_interrupt(), name_in_use(workspace, grid.name):
        try:
            with _aborting_on(DiskFull):
                if missing:
                    _train(plan, missing, results, workspace, data, options, tracker)
                else:
                    workspace.save_grid(plan.record)
            with _aborting_on(StorageError, OSError):
                compose_missing((composite.spec for composite in plan.composites), workspace, data)
        except (KeyboardInterrupt, RunAborted):
            if tracker.started:
                with suppress(StorageError, OSError):  # the first cause is the one to report
                    _rank(plan, workspace, tracker, patience=10)
            raise
        with _aborting_on(StorageError, OSError):
            return _rank(plan, workspace, tracker)


def _train(
    plan: Plan,
    trials: list[PlannedTrial],
    results: Mapping[str, Result],
    workspace: Workspace,
    data: DataFolder,
    options: RunOptions,
    tracker: Tracker,
) -> None:
    with ExitStack() as stack:
        entries = {trial.spec.id: trial.entry for trial in trials}
        progress = stack.enter_context(Progress(entries, live=not options.in_process))
        monitor = Monitor(workspace, progress.update, tracker.update, on_pause=progress.pause)
        stack.callback(monitor.close)
        workers: InProcess | OnRay
        if options.in_process:
            workers = InProcess(progress.say)
        else:
            ray = start_ray(
                options.address, plan, trials, workspace, data, progress.say, progress.show_wait
            )
            workers = stack.enter_context(ray)
        settings = (trial.spec.hparams for trial in trials)
        small = [each.frozen or find_backbone(each.backbone).small for each in settings]
        shares = workers.prepare(plan.grid.resources, small)
        jobs = [
            job_for(plan, trial, share, workspace, data, options.checkpoint_every, workers.joined)
            for trial, share in zip(trials, shares, strict=True)
        ]
        if sharing := len(jobs) - len({job.shared or job.spec.id for job in jobs}):
            progress.say(f"{sharing} of the trials can reuse the source training of another.")
        workspace.save_grid(plan.record)
        # If this run is killed, the tables must not be those of an earlier grid of this name.
        Tables(plan.record, results, workspace).save(workspace)
        tracker.update(results)
        with _aborting_on(StorageError, OSError):
            on_gpus = any(share.gpus for share in shares)
            compute_features(plan, trials, data, on_gpus, workers.cluster, progress.say)
            workers.run(JobQueue(jobs, workspace.folder), monitor)


def _rank(
    plan: Plan, workspace: Workspace, tracker: Tracker, patience: float | None = None
) -> Tables:
    results = with_late_scores(workspace, workspace.results(plan.record.trials))
    tables = Tables(plan.record, results, workspace)
    restore_record(workspace, plan.record)
    tables.save(workspace)
    if problem := tracker.finish(tables, patience):
        log.warning(
            f"MLflow is not up to date: {problem}. No result is lost: "
            f"the next run or `dabench sync {plan.grid.name}` fills it in."
        )
    return tables


@contextmanager
def _aborting_on(*kinds: type[Exception]) -> Iterator[None]:
    """These errors would otherwise exit with 2, which promises that nothing was trained."""
    try:
        yield
    except kinds as error:
        raise RunAborted(str(error)) from error
