"""`dabench grid list`, `delete`, `export` and `import`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from dabench.errors import InputError
from dabench.log import log
from dabench.orchestrator.cli.options import (
    JsonOption,
    NameArgument,
    TrackingOption,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import err, print_json, print_table
from dabench.orchestrator.defaults import DEFAULT_WORKSPACE
from dabench.orchestrator.wording import count_of_trials

if TYPE_CHECKING:
    from dabench.orchestrator.housekeeping.deletion import Deletion

app = typer.Typer()

NamesArgument = Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Grids.")]


@app.command("list")
def list_(workspace: WorkspaceOption = DEFAULT_WORKSPACE, as_json: JsonOption = False) -> None:
    """List the workspace's grids, with their state, date and size."""
    from dabench.orchestrator.housekeeping.inventory import Inventory
    from dabench.orchestrator.housekeeping.listing import list_grids
    from dabench.orchestrator.workspace.claims import read_claims
    from dabench.orchestrator.workspace.workspace import Workspace

    store = Workspace(workspace)
    inventory = Inventory(store, read_claims(store))
    grids = list_grids(inventory)
    if as_json:
        print_json(grids)
    elif grids:
        rows = [
            (
                *(grid.name, grid.state, f"{grid.finished} of {grid.trials}"),
                (grid.date or "")[:16].replace("T", " "),
                *map(decimal, (grid.bytes, grid.own_bytes)),
            )
            for grid in grids
        ]
        print_table(("name", "state", "trials done", "date", "size", "not shared"), rows)
    else:
        err.print(f"There is no grid in {store}. Try: dabench grid run quickstart")
    if unlisted := inventory.unlisted:
        err.print(
            f"No grid uses {decimal(inventory.size(unlisted))} of this workspace, which includes "
            f"{count_of_trials(len(unlisted & inventory.trials))} that a later grid could reuse. "
            "To free that space: dabench grid delete --unlisted"
        )


@app.command()
def delete(
    names: NamesArgument = None,
    weights: Annotated[
        bool, typer.Option("--weights", help="Delete only weights, and keep every score.")
    ] = False,
    unlisted: Annotated[
        bool, typer.Option("--unlisted", help="Also delete the trials that no grid lists.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    tracking_uri: TrackingOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Delete grids, and what no other grid uses. Shows that first, and asks."""
    if not (names or unlisted):
        raise InputError("Name the grids to delete, or give --unlisted. See: dabench grid list")
    from dabench.orchestrator.housekeeping.deletion import Deletion
    from dabench.orchestrator.workspace.workspace import Workspace

    deletion = Deletion(Workspace(workspace), names or (), unlisted, weights, tracking_uri)
    _show(deletion)
    if not deletion.freed:
        return
    what = " and ".join([*deletion.names, *["the unlisted trials"] * unlisted])
    what = f"the weights of {what}" if weights else what
    if not (yes or _agrees(f"Delete {what}? This cannot be undone.")):
        raise InputError("Nothing was deleted. To delete without being asked, give --yes.")
    for warning in deletion.carry_out():
        log.warning(warning)
    err.print(f"Deleted {what}.")


@app.command()
def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A .zip file.")],
    name: NameArgument = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write a bundle: a grid's results and how to run it again, without data or weights."""
    if output.suffix.lower() != ".zip":
        raise InputError(f"{output} must end in .zip.")
    from dabench.orchestrator.housekeeping.bundle.export import export_grid
    from dabench.orchestrator.workspace.workspace import Workspace

    for warning in export_grid(Workspace(workspace), name, output):
        log.warning(warning)
    err.print(
        f"Wrote {output}, {decimal(output.stat().st_size)}. Its README.md says how to use it."
    )


@app.command("import")
def import_(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A bundle, or a workspace's folder or URI.")
    ],
    names: NamesArgument = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Take in a bundle or another workspace: all of it, or the named grids. Replaces nothing."""
    from dabench.orchestrator.housekeeping.bundle.merge import import_workspace
    from dabench.orchestrator.workspace.workspace import Workspace

    imported = import_workspace(source, names or (), Workspace(workspace))
    print(f"Added {count_of_trials(imported.added)}. Already here: {imported.present}.")
    if imported.completed:
        print(f"{imported.completed} of those got files that they lacked, such as weights.")
    if imported.different:
        print(f"{imported.different} of those ended otherwise in {source}. Your results stand.")
    if imported.unfinished:
        print(
            f"Passed over {count_of_trials(imported.unfinished)} that you are still training, "
            f"because {source} has no weights for them."
        )
    for theirs, ours in imported.grids.items():
        renamed = f", as {ours} because its name is taken" if ours != theirs else ""
        print(f"Imported {theirs}{renamed}. See: dabench leaderboard show {ours}")
    if imported.is_bundle:
        print("To run it again, unzip the bundle and follow its README.md.")
    for cause in imported.refused:
        err.print(f"Left out: {cause}.")
    if imported.refused:
        raise typer.Exit(1)


def _show(deletion: "Deletion") -> None:
    if freed := deletion.freed:
        rows = [(f.what, f.count, "" if f.bytes is None else decimal(f.bytes)) for f in freed]
        total = decimal(sum(line.bytes or 0 for line in freed))
        print_table(("to delete", "count", "size"), [*rows, ("in all", "", total)])
    else:
        print("There is nothing to delete.")
    if kept := deletion.removal.kept_trials:
        print(f"Other grids use {count_of_trials(kept)}, which will stay.")


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:  # there is no input to read, or Ctrl-C was pressed
        err.print()
        return False
