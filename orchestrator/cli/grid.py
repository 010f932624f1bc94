"""`dabench grid …`"""

from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from dabench.orchestrator.cli.leaderboard import print_views
from dabench.orchestrator.cli.options import (
    DEFAULT_DATA_DIR,
    DEFAULT_WORKSPACE,
    DataDirOption,
    JsonOption,
    NameArgument,
    SelectionOption,
    TrackingOption,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import err, print_json, print_table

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
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="A file with a method of your own. Repeatable."),
]
Address = Annotated[
    str | None,
    typer.Option(envvar="RAY_ADDRESS", metavar="HOST:PORT", help="Join a running Ray cluster."),
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")]
CheckpointEvery = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        min=0.01,
        help="Time between a trial's checkpoints; by default 15, or more where saving is slow.",
    ),
]

MOST_LISTED = 20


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
    plugins: Plugins = None,
    address: Address = None,
    tracking_uri: TrackingOption = None,
    retry_failed: RetryFailed = False,
    checkpoint_every: CheckpointEvery = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Train the grid's missing trials, and print its leaderboard."""
    from dabench.orchestrator.grid.definition import load_grid

    loaded = load_grid(
        grid, methods, datasets, seeds, assignments, name, samples, selection, plugins
    )
    from dabench.orchestrator.run import RunOptions, run
    from dabench.orchestrator.workspace.data_folder import DataFolder
    from dabench.orchestrator.workspace.workspace import Workspace

    options = RunOptions(address, tracking_uri, retry_failed, checkpoint_every)
    try:
        tables = run(loaded, Workspace(workspace), DataFolder(data_dir), options)
    except KeyboardInterrupt:
        err.print("Interrupted. Finished trials are saved, and the same command carries on.")
        raise typer.Exit(130) from None
    print_views(tables.view())
    entries = tables.grid.trials
    unfinished = {
        trial_id: result
        for trial_id, result in tables.results.items()
        if result.status == "diverged" or not tables.grid.settled(entries[trial_id], result)
    }
    if unfinished:
        for trial_id, result in list(unfinished.items())[:MOST_LISTED]:
            label = entries[trial_id].label
            err.print(f"{result.status}: {label} [{trial_id}]: {result.error}")
        err.print(
            f"{len(unfinished)} of {len(tables.results)} trials did not finish. "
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
    plugins: Plugins = None,
    address: Address = None,
    tracking_uri: TrackingOption = None,
    retry_failed: RetryFailed = False,
    checkpoint_every: CheckpointEvery = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    as_json: JsonOption = False,
) -> None:
    """Check a grid, and show what `run` would do with the same arguments. Downloads nothing."""
    from dabench.orchestrator.grid.definition import load_grid

    loaded = load_grid(
        grid, methods, datasets, seeds, assignments, name, samples, selection, plugins
    )
    from dabench.orchestrator.grid.outlook import look_ahead
    from dabench.orchestrator.workspace.data_folder import DataFolder
    from dabench.orchestrator.workspace.workspace import Workspace

    outlook = look_ahead(loaded, Workspace(workspace), DataFolder(data_dir), retry_failed)
    for warning in outlook.warnings:
        err.print(f"Warning: {warning}")
    if as_json:
        print_json(outlook)
        return
    print_table(
        ("task", "method", "variant", "backbone", "steps", "trials", "to train"),
        [
            (
                c.task,
                c.method,
                c.variant,
                c.hparams["backbone"],
                c.hparams["steps"],
                c.trials,
                c.to_train,
            )
            for c in outlook.cells
        ],
    )
    print(f"\n{outlook.name}: {outlook.trials} trials, {outlook.to_train} to train.")
    if outlook.estimated:
        print(
            f"By earlier trials in this workspace, {outlook.estimated} of them take about "
            f"{timedelta(seconds=round(outlook.seconds))}, one after another."
        )
    for what, command in outlook.missing.items():
        print(f"Missing: {what}. Get it with: {command}")


@app.command()
def status(
    name: NameArgument = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Show how far a grid's trials have come, also while it runs."""
    from dabench.orchestrator.workspace.workspace import Workspace

    store = Workspace(workspace)
    grid = store.grid(name)
    results = store.results(grid.trials)
    counts = Counter(result.status for result in results.values())
    trials = [
        {
            "trial_id": trial_id,
            "trial": entry.label,
            "status": results[trial_id].status,
            "steps": results[trial_id].steps,
            "of": entry.hparams["steps"],
            "error": results[trial_id].error,
        }
        for trial_id, entry in grid.trials.items()
    ]
    if as_json:
        print_json({"name": grid.name, "counts": counts, "trials": trials})
        return
    if len(trials) > 5 * MOST_LISTED:
        trials = [trial for trial in trials if trial["status"] not in ("done", "pending")]
    if trials:
        print_table(list(trials[0]), [list(trial.values()) for trial in trials])
    print(f"\n{grid.name}: {', '.join(f'{count} {state}' for state, count in counts.items())}.")
