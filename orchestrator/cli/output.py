"""Results go to standard output; progress and messages to standard error."""

import codecs
import io
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

# Names that users chose are printed as they are: rich must not read markup or emoji codes in them.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)
# One character each, so that tables stay aligned.
STAND_INS = dict(zip("–−×·…±≈★†‡→←↑↓", "--x..~~*+#><^v", strict=True))


def print_in_any_encoding() -> None:
    """Where the output is not UTF-8, a character that it lacks gets a stand-in or an escape."""

    def stand_in(error: Any) -> tuple[str, int]:
        sign = error.object[error.start]
        return STAND_INS.get(sign, ascii(sign)[1:-1]), error.start + 1

    codecs.register_error("stand_in", stand_in)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="stand_in")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=vars))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    # A table wider than the screen is printed whole, never with its figures cut short.
    size = out.measure(table, options=out.options.update_width(sys.maxsize))
    table.width = (
        max(size.minimum, min(size.maximum, out.width)) if out.is_terminal else size.maximum
    )
    out.print(table, crop=False)
