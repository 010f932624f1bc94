"""The entry point. Commands import torch, Ray and MLflow themselves, so that help is quick."""

import gc
import signal
import sys

import typer

from dabench.errors import InputError, RunAborted
from dabench.orchestrator.cli import data, grid, leaderboard, methods, tracking, trial
from dabench.orchestrator.cli.output import err

app = typer.Typer(
    help="Which method holds up under this domain shift, and how sure can I be?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(grid.app, name="grid")
app.add_typer(leaderboard.app, name="leaderboard")
app.add_typer(data.app, name="data")
app.add_typer(methods.app, name="methods")
app.add_typer(trial.app, name="trial")
app.command()(methods.weights)
app.command()(tracking.ui)
app.command()(tracking.sync)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports and a large grid make millions of objects that all stay: sweeping them takes seconds.
    gc.set_threshold(100_000)
    try:
        app(prog_name="dabench")
    except (InputError, RunAborted, OSError) as error:
        err.print(f"Error: {error}")
        sys.exit(1 if isinstance(error, RunAborted) else 2)
    finally:
        gc.freeze()  # and so does the last sweep, at exit
