"""`dabench data …`"""

import typer

app = typer.Typer(help="Prepare and inspect datasets.", no_args_is_help=True)
