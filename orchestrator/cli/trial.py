"""`dabench trial …`"""

from dataclasses import astuple, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dabench.errors import InputError
from dabench.orchestrator.cli.options import (
    DataDirOption,
    JsonOption,
    NameArgument,
    PluginOption,
    SelectionOption,
    SkipOption,
    TrackingOption,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import err, print_json, print_table
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR, DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from dabench.orchestrator.model.trained import Trained

app = typer.Typer(help="Find a trial, look into it and use its model.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="A trial's id, or its start.")]


@app.command()
def winners(
    name: NameArgument = None,
    selection: SelectionOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """List the trial and step that a rule chooses, for each task, method and seed."""
    from dabench.orchestrator.leaderboard.tables import Tables
    from dabench.orchestrator.verdict.recommendation import marked_winners
    from dabench.orchestrator.verdict.winners import Winner
    from dabench.orchestrator.workspace.workspace import Workspace

    found = marked_winners(Tables.load(Workspace(workspace), name), selection)
    if as_json:
        print_json(found)
    else:
        rows = [[_cell(value) for value in astuple(winner)] for winner in found]
        print_table([field.name for field in fields(Winner)], rows)


@app.command()
def show(
    prefix: IdArgument,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Show a trial's settings, curve and error."""
    from dabench.orchestrator.workspace.workspace import Workspace

    store = Workspace(workspace)
    trial_id = store.find_trial(prefix)
    spec, result = store.spec(trial_id), store.result(trial_id)
    if as_json:
        print_json({"trial_id": trial_id, "spec": spec.to_dict(), **vars(result)})
        return
    print(f"{trial_id}: {spec.method} on {spec.task}, seed {spec.seed}")
    print(f"{result.status} at step {result.steps} of {spec.loop.steps}\n")
    print_table(("setting", "value"), [*spec.hparams.items(), *result.provenance.items()])
    curves = [
        {
            "source_val": e.source_val,
            **{f"target {m}": v for m, v in e.target.items()},
            **e.label_free,
            **e.losses,
        }
        for e in result.history
    ]
    if names := list(dict.fromkeys(name for point in curves for name in point)):
        print()
        rows = [
            [e.step, *(_cell(point.get(name)) for name in names)]
            for e, point in zip(result.history, curves, strict=True)
        ]
        print_table(["step", *names], rows)
    if result.error:
        print(f"\n{result.traceback}{result.error}")


@app.command()
def predict(
    prefix: IdArgument,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Files or folders.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=".csv or .parquet; else it prints CSV."
        ),
    ] = None,
    selection: SelectionOption = None,
    skip_unreadable: SkipOption = False,
    plugins: PluginOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Label images with a trial's model: path, label and confidence."""
    if output:
        _check_output(output, ".csv", ".parquet")
    from dabench.orchestrator.display.formats import to_csv
    from dabench.orchestrator.model.predict import find_images, label_images
    from dabench.orchestrator.workspace.data_folder import DataFolder

    files, trained = find_images(images, _warn), _load(workspace, prefix, selection, plugins)
    data = DataFolder(data_dir).local
    table, skipped = label_images(trained.classifier, files, skip_unreadable, _warn, data)
    for cause in skipped:
        err.print(f"Skipped {cause}")
    if trained.classifier.temperature is None:
        err.print("`confidence` only ranks the images. It is not the chance that a label is right.")
    if output is None:
        typer.echo(to_csv(table), nl=False)  # as bytes, so that no locale can change a label
    else:
        parquet = output.suffix.lower() == ".parquet"
        _write(output, table.to_parquet(index=False) if parquet else to_csv(table))


@app.command()
def export(
    prefix: IdArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help=".pt2 for PyTorch, or .onnx."),
    ] = None,
    mlflow: Annotated[bool, typer.Option("--mlflow", help="Log it as an MLflow model.")] = False,
    selection: SelectionOption = None,
    plugins: PluginOption = None,
    tracking_uri: TrackingOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Save a trial's model with its preprocessing and classes, to use without dabench."""
    if output:
        _check_output(output, ".pt2", ".onnx")
    elif not mlflow:
        raise InputError("Say where the model goes: -o model.pt2, -o model.onnx, or --mlflow.")
    from dabench.orchestrator.model.export import log_to_mlflow, to_pt2
    from dabench.orchestrator.model.onnx_export import to_onnx
    from dabench.orchestrator.workspace.workspace import Workspace

    trained = _load(workspace, prefix, selection, plugins)
    if output:
        _write(output, (to_onnx if output.suffix.lower() == ".onnx" else to_pt2)(trained))
    if mlflow:
        print(log_to_mlflow(trained, Workspace(workspace), tracking_uri))


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _load(workspace: str, prefix: str, rule: str | None, plugins: list[str] | None) -> "Trained":
    from dabench.orchestrator.model.trained import load_trained
    from dabench.orchestrator.workspace.workspace import Workspace

    trained = load_trained(Workspace(workspace), prefix, rule, plugins or ())
    err.print(f"Using {trained}.")
    for warning in trained.warnings:
        _warn(warning)
    return trained


def _warn(message: str) -> None:
    err.print(f"Warning: {message}")


def _check_output(output: Path, *suffixes: str) -> None:
    if output.suffix.lower() not in suffixes:
        raise InputError(f"{output} must end in {' or '.join(suffixes)}.")


def _write(output: Path, content: bytes) -> None:
    from dabench.orchestrator.workspace.storage import write_file

    write_file(output, content)
    err.print(f"Wrote {output}.")
