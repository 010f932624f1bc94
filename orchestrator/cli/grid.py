"""`dabench grid …`"""

import sys
from contextlib import redirect_stdout
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dabench.log import log
from dabench.orchestrator.cli.leaderboard import print_records, print_views
from dabench.orchestrator.cli.options import (
    DataDirOption,
    JsonOption,
    NameArgument,
    PluginOption,
    SelectionOption,
    TrackingOption,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import err, print_json, print_table
from dabench.orchestrator.cli.verdict import end_with_verdicts
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR, DEFAULT_WORKSPACE

app = typer.Typer(help="Plan, run and watch grids of trials.", no_args_is_help=True)

GridArgument = Annotated[
    str | None, typer.Argument(metavar="[GRID]", help="A YAML file or a built-in grid's name.")
]
Methods = Annotated[
    list[str] | None,
    typer.Option(
        "--method",
        "-m",
        metavar="METHOD",
        help="A method, or 'dsn: {similarity: mmd}'. Repeatable.",
    ),
]
Datasets = Annotated[
    list[str] | None,
    typer.Option(
        "--dataset", "-d", metavar="SUITE_OR_TASK", help="Such as digits/mnist:usps. Repeatable."
    ),
]
Seeds = Annotated[int | None, typer.Option(metavar="N", help="Run seeds 0 to N − 1.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Such as steps=500 or dann.lr=1e-4. Repeatable."
    ),
]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="The grid's name.")]
Samples = Annotated[
    int | None, typer.Option(metavar="N", help="Search N configurations; the first is the default.")
]
Baselines = Annotated[
    bool | None,
    typer.Option(
        "--baselines/--no-baselines",
        help="Add a source-only row for each row that has none to match it. On by default.",
        show_default=False,
    ),
]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Train, choose and score with this CSV of target labels."),
]
Address = Annotated[
    str | None,
    typer.Option(envvar="RAY_ADDRESS", metavar="HOST:PORT", help="Join a running Ray cluster."),
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")]
IgnoreDisk = Annotated[
    bool, typer.Option("--ignore-disk", help="Start although the grid may not fit on the disk.")
]
InProcess = Annotated[
    bool,
    typer.Option(
        "--in-process", help="Train here, without Ray, so that print and breakpoint() work."
    ),
]
CheckpointEvery = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        min=0.01,
        help="Time between a trial's checkpoints; by default 15, or more where saving is slow.",
    ),
]

MOST_LISTED = 20  # failures at the end of a run
MOST_ROWS = 100  # beyond this, `status` lists only the trials that are running or went wrong


@app.command()
def run(
    grid: GridArgument = None,
    methods: Methods = None,
    datasets: Datasets = None,
    seeds: Seeds = None,
    assignments: Assignments = None,
    name: Name = None,
    samples: Samples = None,
    selection: SelectionOption = None,
    plugins: PluginOption = None,
    baselines: Baselines = None,
    labels: Labels = None,
    address: Address = None,
    tracking_uri: TrackingOption = None,
    retry_failed: RetryFailed = False,
    checkpoint_every: CheckpointEvery = None,
    in_process: InProcess = False,
    ignore_disk: IgnoreDisk = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    as_json: JsonOption = False,
) -> None:
    """Train the grid's missing trials, and print its leaderboard."""
    from dabench.orchestrator.grid.definition import load_grid

    rows = methods, datasets, seeds, assignments
    loaded = load_grid(grid, *rows, name, samples, selection, plugins, baselines, labels)
    from dabench.orchestrator.display.view import lay_out
    from dabench.orchestrator.grid.status import unfinished
    from dabench.orchestrator.run import RunOptions, run
    from dabench.orchestrator.verdict.recommendation import has_verdict
    from dabench.orchestrator.workspace.data_folder import DataFolder
    from dabench.orchestrator.workspace.workspace import Workspace

    options = RunOptions(
        address, tracking_uri, retry_failed, checkpoint_every, in_process, ignore_disk
    )
    try:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):  # a plugin may print
            tables = run(loaded, Workspace(workspace), DataFolder(data_dir), options)
    except KeyboardInterrupt:
        err.print("Interrupted. Finished trials are saved, and the same command carries on.")
        raise typer.Exit(130) from None
    if as_json:
        print_records(tables.under())
    else:
        if any(s.score.seeds for s in tables.standings()) or not has_verdict(tables):
            print_views(lay_out(tables))
        end_with_verdicts(tables, workspace, data_dir)
    if failures := unfinished(tables.grid, tables.results):
        for trial in failures[:MOST_LISTED]:
            err.print(f"{trial.status}: {trial.trial} [{trial.trial_id}]: {trial.error}")
        err.print(
            f"{len(failures)} of {len(tables.results)} trials did not finish. "
            "`dabench trial show ID` has the details; --retry-failed runs the failed ones again."
        )
        raise typer.Exit(1)


@app.command()
def plan(
    grid: GridArgument = None,
    methods: Methods = None,
    datasets: Datasets = None,
    seeds: Seeds = None,
    assignments: Assignments = None,
    name: Name = None,
    samples: Samples = None,
    selection: SelectionOption = None,
    plugins: PluginOption = None,
    baselines: Baselines = None,
    labels: Labels = None,
    address: Address = None,
    tracking_uri: TrackingOption = None,
    retry_failed: RetryFailed = False,
    checkpoint_every: CheckpointEvery = None,
    in_process: InProcess = False,
    ignore_disk: IgnoreDisk = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    as_json: JsonOption = False,
    timed: Annotated[
        bool, typer.Option("--time", help="Estimate the hours, from a few steps timed here.")
    ] = False,
) -> None:
    """Check a grid, and show what `run` would do with the same arguments. Downloads nothing."""
    from dabench.orchestrator.grid.definition import load_grid

    rows = methods, datasets, seeds, assignments
    loaded = load_grid(grid, *rows, name, samples, selection, plugins, baselines, labels)
    from dabench.orchestrator.checks.timing import time_steps
    from dabench.orchestrator.cli.outlook import print_outlook
    from dabench.orchestrator.grid.outlook import look_ahead
    from dabench.orchestrator.workspace.data_folder import DataFolder
    from dabench.orchestrator.workspace.workspace import Workspace

    timer = partial(time_steps, say=err.print) if timed else None
    outlook = look_ahead(loaded, Workspace(workspace), DataFolder(data_dir), retry_failed, timer)
    for warning in outlook.warnings:
        log.warning(warning)
    if as_json:
        print_json(outlook)
        return
    print_outlook(outlook)


@app.command()
def winners(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The grid file to write.")
    ],
    name: NameArgument = None,
    selection: SelectionOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write a grid file with the settings that a search chose for each row."""
    from dabench.orchestrator.leaderboard.tables import Tables
    from dabench.orchestrator.report.winning import write_winners
    from dabench.orchestrator.workspace.workspace import Workspace

    for warning in write_winners(Tables.load(Workspace(workspace), name), selection, output):
        log.warning(warning)


@app.command()
def status(
    name: NameArgument = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Show how far a grid's trials have come, also while it runs."""
    from dabench.orchestrator.grid.status import grid_status
    from dabench.orchestrator.workspace.workspace import Workspace

    store = Workspace(workspace)
    grid = store.grid(name)
    found = grid_status(grid, store.results(grid.trials))
    if as_json:
        print_json(found)
        return
    trials = found.trials
    if len(trials) > MOST_ROWS:
        trials = [trial for trial in trials if trial.status not in ("done", "pending")]
    if trials:
        print_table(list(vars(trials[0])), map(astuple, trials))
    print(f"\n{grid.name}: {', '.join(f'{n} {state}' for state, n in found.counts.items())}.")
