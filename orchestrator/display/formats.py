"""Tables as CSV and Markdown. In both formats, users' text stays text."""

import re
from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from dabench.orchestrator.display.view import TextTable, said_once


def to_csv(table: pd.DataFrame) -> bytes:
    def as_text(cell: object) -> object:  # a spreadsheet would run these as formulas
        return f"'{cell}" if isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) else cell

    texts = {
        name: column.map(as_text) for name, column in table.items() if column.dtype.kind == "O"
    }
    safe = pd.DataFrame(dict(table.items()) | texts).rename(columns=as_text)
    return safe.to_csv(index=False).encode()


def to_markdown(views: Sequence[TextTable]) -> str:
    def text(raw: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(raw))

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    return "\n".join(
        "\n".join([
            *(f"{text(sentences)}\n" for sentences in view.summary),
            f"**{text(view.title)}**\n",
            line(list(map(text, view.header))),
            "|---" * len(view.header) + "|",
            *map(line, cells(view, text, "**{}**")),
            f"\n{text(' '.join(view.notes))}\n" if view.notes else "",
        ])
        for view in said_once(views)
    )  # fmt: skip


def cells(view: TextTable, text: Callable[[str], str], bold: str) -> Iterator[list[str]]:
    """Each row's cells as `text` writes them. `bold` is the pattern for a bold cell."""
    for down, row in enumerate(view.rows):
        yield [
            bold.format(text(cell)) if (down, across) in view.strong else text(cell)
            for across, cell in enumerate(row)
        ]


def one_line(raw: str) -> str:
    return " ".join(raw.split())
