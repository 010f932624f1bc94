"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_cache_path

DEFAULT_WORKSPACE = "dabench-runs"
DEFAULT_DATA_DIR = user_cache_path("dabench")

WorkspaceOption = Annotated[
    str,
    typer.Option(
        "--workspace",
        envvar="DABENCH_WORKSPACE",
        metavar="PATH",
        help="The folder or s3:// URI that holds trials and leaderboards.",
    ),
]
DataDirOption = Annotated[
    Path,
    typer.Option("--data-dir", envvar="DABENCH_DATA", help="The folder that holds prepared data."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
