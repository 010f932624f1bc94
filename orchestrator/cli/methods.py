"""`dabench methods …` and `dabench weights`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from dabench.log import log
from dabench.orchestrator.cli.options import (
    DataDirOption,
    JsonOption,
    PluginOption,
)
from dabench.orchestrator.cli.output import err, print_json, print_table
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR

if TYPE_CHECKING:
    from dabench.methods.plugins.source import Plugin

app = typer.Typer(help="List methods and their settings, and check your own.", no_args_is_help=True)


@app.command("list")
def list_(
    method: Annotated[
        str | None, typer.Argument(metavar="[METHOD]", help="List this method's keys.")
    ] = None,
    plugins: PluginOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the methods, or one method's keys. A task's recipe overrides their defaults."""
    from dabench.methods import find_method, list_methods
    from dabench.methods.composite._base import list_composites
    from dabench.methods.registry import family_of
    from dabench.names import normalize
    from dabench.orchestrator.grid.keys import keys_of

    own = _find_plugins(plugins)
    trained = list_methods(own)
    composites = {name: kind for name, kind in list_composites().items() if name not in trained}
    rows: list[dict[str, object]]
    if method and normalize(method) in composites:
        meaning = "the row that it is made of, or a list of rows"
        rows = [{"key": "of", "default": "source_only", "search": "", "meaning": meaning}]
    elif method:
        rows = [
            {
                "key": name,
                "default": key.default,
                "search": str(key.search or ""),
                "meaning": key.meaning,
            }
            for name, key in keys_of(find_method(method, own)).items()
        ]
    else:
        known: list[Any] = [
            (m, keys_of(m)["setting"].default, family_of(m)) for m in trained.values()
        ]
        made = [(m, "da" if m.adapts() else "dg", "composite") for m in composites.values()]
        rows = [
            {
                "name": kind.name,
                "setting": setting,
                "version": kind.version,
                "description": (kind.__doc__ or "").strip().partition("\n")[0],
                "family": family,
            }
            for kind, setting, family in (*known, *made)
        ]
    if as_json:
        print_json(rows)
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


@app.command()
def check(
    method: Annotated[str, typer.Argument(metavar="NAME")],
    plugins: PluginOption = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Check these settings. Repeatable."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a method a few steps on made-up images, and test what its scores rest on."""
    from dabench.orchestrator.checks.invariants import check_method
    from dabench.orchestrator.grid.definition import read_flags

    findings = check_method(method, _find_plugins(plugins), read_flags(assignments))
    if as_json:
        print_json(findings)
    else:
        rows = [(finding.setting, finding.invariant, finding.status) for finding in findings]
        print_table(("setting", "invariant", "status"), rows)
    for finding in findings:
        if finding.status == "broken":
            err.print(f"Broken in {finding.setting}: {finding.invariant}. {finding.cause}")
        elif finding.status == "raised":
            err.print(f"{method} raised an error in {finding.setting}:\n{finding.cause}")
    if any(finding.status != "holds" for finding in findings):
        raise typer.Exit(1)


def weights(
    backbone: Annotated[str, typer.Argument(metavar="BACKBONE")],
    name: Annotated[
        str, typer.Argument(metavar="[WEIGHTS]", help="default, a Hugging Face model or a file.")
    ] = "default",
    plugins: PluginOption = None,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Fetch a backbone's pretrained weights ahead of a run, and print their fingerprint."""
    from dabench.methods.networks.backbones import find_backbone
    from dabench.orchestrator.workspace.data_folder import DataFolder
    from dabench.orchestrator.workspace.pretrained import Pretrained

    _find_plugins(plugins)
    data = DataFolder(data_dir)
    data.pull_manifests()
    print(Pretrained(find_backbone(backbone).name, name).fetch(data))


def _find_plugins(paths: list[str] | None) -> tuple["Plugin", ...]:
    from dabench.methods.registry import replacement_notes
    from dabench.orchestrator.grid.plugins import find_plugins

    plugins = find_plugins(paths or ())
    for note in replacement_notes(plugins):
        log.warning(note)
    return plugins
