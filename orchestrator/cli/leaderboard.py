"""`dabench leaderboard …`"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dabench.orchestrator.cli.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    NameArgument,
    SelectionOption,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import print_json, print_table

if TYPE_CHECKING:
    from dabench.orchestrator.leaderboard.view import View

app = typer.Typer(help="Show and export a grid's results.", no_args_is_help=True)


@app.command()
def show(
    name: NameArgument = None,
    selection: SelectionOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Print the leaderboard: methods by tasks."""
    from dabench.orchestrator.leaderboard.tables import Tables
    from dabench.orchestrator.workspace.workspace import Workspace

    tables = Tables.load(Workspace(workspace), name)
    if as_json:
        print_json(json.loads(tables.under(selection).to_json(orient="records")))
    else:
        print_views(tables.view(selection))


@app.command()
def export(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv, .parquet, .md or .tex file."),
    ],
    name: NameArgument = None,
    selection: SelectionOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write the leaderboard, under one selection rule, to a file."""
    from dabench.orchestrator.leaderboard.export import export
    from dabench.orchestrator.leaderboard.tables import Tables
    from dabench.orchestrator.workspace.workspace import Workspace

    export(Tables.load(Workspace(workspace), name), output, selection)


def print_views(views: Sequence["View"]) -> None:
    for view in views:
        print(f"\n{view.title}\n")
        print_table(view.header, view.rows)
        print("", *view.notes, sep="\n")
