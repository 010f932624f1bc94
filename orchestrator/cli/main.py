"""The entry point. Commands import torch, Ray and MLflow themselves, so that help is quick."""

import gc
import sys
from contextlib import redirect_stderr
from typing import Annotated, Any

import typer

from dabench import __version__
from dabench.errors import InputError, RunAborted
from dabench.orchestrator.cli import (
    check,
    data,
    doctor,
    grid,
    housekeeping,
    leaderboard,
    methods,
    tracking,
    trial,
    verdict,
)
from dabench.orchestrator.cli.output import err, print_in_any_encoding
from dabench.orchestrator.execution.interrupts import signals_as_interrupt
from dabench.orchestrator.execution.streams import SafeStream

app = typer.Typer(
    help="Which method holds up under this domain shift, and how sure can I be?",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
grid.app.add_typer(housekeeping.app)
app.add_typer(grid.app, name="grid")
app.add_typer(leaderboard.app, name="leaderboard")
app.add_typer(data.app, name="data")
app.add_typer(methods.app, name="methods")
app.add_typer(trial.app, name="trial")
trial.app.command()(verdict.verdict)
trial.app.command()(check.check)
app.command()(methods.weights)
app.command()(tracking.ui)
app.command()(tracking.sync)
app.command()(doctor.doctor)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dabench {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports and a large grid create millions of long-lived objects. By default, the garbage
    # collector would spend seconds scanning them.
    gc.set_threshold(100_000)
    print_in_any_encoding()
    # After a terminal is closed, printing to it raises an error, which would cut clean-up short.
    messages: Any = SafeStream(sys.stderr)
    try:
        with signals_as_interrupt(), redirect_stderr(messages):
            app(prog_name="dabench")
    except (InputError, RunAborted, OSError) as error:
        err.print(f"Error: {error}")
        sys.exit(1 if isinstance(error, RunAborted) else 2)
    finally:
        gc.freeze()  # skips the garbage collector's scan at exit
