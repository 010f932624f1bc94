"""`dabench leaderboard …`"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dabench.errors import InputError
from dabench.orchestrator.cli.options import (
    DataDirOption,
    JsonOption,
    SelectionOption,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import err, out, print_json, print_table
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR, DEFAULT_WORKSPACE

if TYPE_CHECKING:
    import pandas as pd

    from dabench.orchestrator.display.view import TextTable
    from dabench.orchestrator.leaderboard.tables import Tables

app = typer.Typer(help="Show and export the results of grids.", no_args_is_help=True)

NamesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME]...", help="A grid, or several to combine; by default the one run last."
    ),
]
DetailsOption = Annotated[
    bool,
    typer.Option(
        "--details", help="Add each seed, gains with intervals, distance to the oracle and cost."
    ),
]
ClassesOption = Annotated[bool, typer.Option("--classes", help="Add each class's accuracy.")]
PublishedOption = Annotated[
    bool, typer.Option("--published", help="Add published figures, and how protocols differ.")
]
SearchesOption = Annotated[
    bool, typer.Option("--searches", help="Add each search's spaces and chosen values.")
]
BaselineOption = Annotated[
    str | None,
    typer.Option(metavar="ROW", help="Test every row against this one, named as in the table."),
]
MarkdownOption = Annotated[bool, typer.Option("--markdown", help="Print Markdown.")]


@app.command()
def show(
    names: NamesArgument = None,
    selection: SelectionOption = None,
    baseline: BaselineOption = None,
    details: DetailsOption = False,
    classes: ClassesOption = False,
    published: PublishedOption = False,
    searches: SearchesOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    markdown: MarkdownOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print the leaderboard: methods by tasks."""
    from dabench.orchestrator.report.export import Contents

    tables = _load(workspace, names).against(baseline)
    contents = Contents(selection, details, classes, published, searches=searches)
    if as_json:
        print_records(contents.frame(tables))
    else:
        print_views(contents.views(tables), markdown)
    _note_changed_data(tables, workspace, data_dir)


@app.command()
def rules(
    names: NamesArgument = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    markdown: MarkdownOption = False,
    as_json: JsonOption = False,
) -> None:
    """Rank the selection rules by how far they fall short of the oracle."""
    import pandas as pd

    from dabench.orchestrator.display.peeking import rule_views, shortfalls

    tables = _load(workspace, names)
    if not (found := shortfalls(tables)):
        raise InputError(
            f"The oracle has no score in {tables.grid.name}. It needs a method with every seed "
            "done, on a task whose target has labels."
        )
    if as_json:
        print_records(pd.DataFrame(map(vars, found)))
    else:
        print_views(rule_views(found), markdown)


@app.command()
def export(
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A table (.csv .parquet .md .tex), figures (.pdf .svg) or the report (.html).",
        ),
    ],
    names: NamesArgument = None,
    selection: SelectionOption = None,
    baseline: BaselineOption = None,
    wide: Annotated[
        bool,
        typer.Option("--wide", help="CSV or Parquet with one row per method, columns by task."),
    ] = False,
    details: DetailsOption = False,
    classes: ClassesOption = False,
    published: PublishedOption = False,
    searches: SearchesOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Write the leaderboard, under one selection rule, to a file."""
    from dabench.orchestrator.report.export import Contents, check_export, export

    contents = Contents(selection, details, classes, published, wide, searches)
    check_export(output, contents)
    export(tables := _load(workspace, names).against(baseline), output, contents, data_dir)
    _note_changed_data(tables, workspace, data_dir)


def print_views(views: Sequence["TextTable"], markdown: bool = False) -> None:
    from dabench.orchestrator.display.formats import to_markdown
    from dabench.orchestrator.display.view import said_once

    def print_lines(*lines: str) -> None:
        out.print("\n".join(lines), soft_wrap=not out.is_terminal)

    if markdown:
        print(to_markdown(views), end="")
        return
    for place, view in enumerate(said_once(views)):
        print_lines(*[""] * (place > 0), *(f"{line}\n" for line in view.summary), view.title, "")
        if view.rows:
            print_table(view.header, view.narrow_rows)
        if view.notes:
            print_lines("", *view.notes)


def _load(workspace: str, names: Sequence[str] | None) -> "Tables":
    from dabench.orchestrator.leaderboard.tables import Tables
    from dabench.orchestrator.workspace.workspace import Workspace

    return Tables.load(Workspace(workspace), *names or ())


def _note_changed_data(tables: "Tables", workspace: str, data_dir: str) -> None:
    from dabench.orchestrator.workspace.changed_data import changed_data_notes
    from dabench.orchestrator.workspace.workspace import Workspace

    for note in changed_data_notes(Workspace(workspace), tables.grid, tables.results, data_dir):
        err.print(f"Note: {note}")


def print_records(table: "pd.DataFrame") -> None:
    print_json(json.loads(table.to_json(orient="records")))
