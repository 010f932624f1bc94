"""The entry point. Commands import torch, Ray and MLflow themselves, so that help is quick."""

import sys

import typer

from dabench.errors import InputError
from dabench.orchestrator.cli import data
from dabench.orchestrator.cli.output import err

app = typer.Typer(
    help="Which method holds up under this domain shift, and how sure can I be?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(data.app, name="data")


def main() -> None:
    try:
        app()
    except InputError as error:
        err.print(f"Error: {error}")
        sys.exit(2)
