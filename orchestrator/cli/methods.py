"""`dabench methods …` and `dabench weights`"""

from typing import Annotated

import typer

from dabench.orchestrator.cli.options import DEFAULT_DATA_DIR, DataDirOption, JsonOption
from dabench.orchestrator.cli.output import print_json, print_table

app = typer.Typer(help="List methods and their settings.", no_args_is_help=True)


@app.command("list")
def list_(
    method: Annotated[
        str | None, typer.Argument(metavar="[METHOD]", help="List this method's keys.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the methods, or one method's keys. A task's recipe overrides their defaults."""
    from dabench.methods import find_method, list_methods
    from dabench.orchestrator.grid.keys import keys_of

    if method:
        rows = [
            {"key": name, "default": key.default, "meaning": key.meaning}
            for name, key in keys_of(find_method(method)).items()
        ]
    else:
        rows = [
            {
                "name": name,
                "setting": keys_of(kind)["setting"].default,
                "version": kind.version,
                "description": kind.__doc__,
            }
            for name, kind in list_methods().items()
        ]
    if as_json:
        print_json(rows)
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


def weights(
    backbone: Annotated[str, typer.Argument(metavar="BACKBONE")],
    name: Annotated[
        str, typer.Argument(metavar="[WEIGHTS]", help="default, a Hugging Face model or a file.")
    ] = "default",
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Fetch a backbone's pretrained weights ahead of a run, and print their fingerprint."""
    from dabench.methods.networks.backbones import find_backbone
    from dabench.orchestrator.workspace.data_folder import DataFolder
    from dabench.orchestrator.workspace.pretrained import Pretrained

    data = DataFolder(data_dir)
    data.pull_manifests()
    print(Pretrained(find_backbone(backbone).name, name).fetch(data))
