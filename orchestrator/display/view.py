"""A leaderboard as people read it: tables of text, with every caveat beside its number."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dabench.orchestrator.display.board import Board, boards
from dabench.orchestrator.display.cells import NOTHING, cell
from dabench.orchestrator.display.names import TYPED, Names
from dabench.orchestrator.display.summary import summarize
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.leaderboard.tables import Tables

WIDEST_NAME = 40  # characters; on a terminal, a longer name goes on in the next line
WIDEST_FIGURE = 24  # with its remarks


@dataclass(frozen=True)
class TextTable:
    """A table that is ready to be written as text, Markdown, LaTeX or HTML."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    labels: int  # how many columns of text come before the columns of figures
    key: str  # a short name, from which LaTeX gets a label. Its first word is the suite
    strong: frozenset[tuple[int, int]] = frozenset()  # the row and column of each bold cell
    summary: Sequence[str] = ()  # it comes before the title

    @property
    def narrow_rows(self) -> list[list[str]]:
        """For a terminal, where a long variant would push the scores off the screen."""
        return [
            [*map(wrapped, row[: self.labels]), *map(_stacked, row[self.labels :])]
            for row in self.rows
        ]


def lay_out(tables: Tables, selection: str | None = None, names: Names = TYPED) -> list[TextTable]:
    """One table per suite and metric."""
    return [_leaderboard(board) for board in boards(tables.standings(selection), names)]


def by_task(board: Board, write: Callable[[Standing], str]) -> TextTable:
    """The board's rows and columns, with these cells."""
    rows = [
        [*labels, *(write(row[task]) if task in row else NOTHING for task in board.tasks)]
        for labels, row in board.rows.items()
    ]
    tasks = [board.names.task(board.column(task)[0].score) for task in board.tasks]
    header = [*map(board.names.heading, board.labels), *tasks]
    return TextTable(board.title, header, rows, [], len(board.labels), board.key)


def said_once(views: Iterable[TextTable]) -> Iterator[TextTable]:
    """For tables that are read in order: each note stays under the first of its suite's."""
    said = set[tuple[str, str]]()
    for view in views:
        suite = view.key.partition(" ")[0]
        yield replace(view, notes=[note for note in view.notes if (suite, note) not in said])
        said.update((suite, note) for note in view.notes)


def wrapped(name: str) -> str:
    return textwrap.fill(name, WIDEST_NAME, subsequent_indent="  ", break_on_hyphens=False)


def _stacked(figure: str) -> str:
    return re.sub(r" (?=\()|(?<=,) ", "\n", figure) if len(figure) > WIDEST_FIGURE else figure


def _leaderboard(board: Board) -> TextTable:
    strong = frozenset(
        (down, across)
        for down, row in enumerate(board.rows.values())
        for across, task in enumerate(board.tasks, len(board.labels))
        if task in row and row[task].mark == "best"
    )
    table = by_task(board, lambda standing: cell(standing, board.footnotes))
    return replace(table, notes=board.notes(), strong=strong, summary=summarize(board))
