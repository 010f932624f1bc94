"""Writes a leaderboard, under one selection rule, in the format that a file's name asks for."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dabench.errors import InputError
from dabench.orchestrator.display.details import class_views, detail_views, gain_views
from dabench.orchestrator.display.formats import to_csv, to_markdown
from dabench.orchestrator.display.latex import to_latex
from dabench.orchestrator.display.names import PAPER, TYPED, Names
from dabench.orchestrator.display.published import across_suites, published_columns, published_views
from dabench.orchestrator.display.searches import search_views
from dabench.orchestrator.display.view import TextTable, lay_out
from dabench.orchestrator.leaderboard.columns import leaderboard_table, wide
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.workspace.storage import write_file

FRAMES = {".csv": to_csv, ".parquet": lambda table: table.to_parquet(index=False)}
FIGURES = ".pdf", ".svg"
SUFFIXES = (*FRAMES, ".md", ".tex", ".html", *FIGURES)


@dataclass(frozen=True)
class Contents:
    """What to show or export, beyond the leaderboard itself."""

    selection: str | None = None
    details: bool = False
    classes: bool = False
    published: bool = False
    wide: bool = False
    searches: bool = False

    def views(self, tables: Tables, names: Names = TYPED) -> list[TextTable]:
        standings, views = tables.standings(self.selection), lay_out(tables, self.selection, names)
        if tables.baseline:
            views += gain_views(standings, names)
        if self.details:
            views += detail_views(standings, tables.predictions, names)
        if self.classes:
            views += class_views(standings, tables.predictions, names)
        if self.searches:
            views += search_views(standings, names)
        if self.published:
            views += published_views(standings, names)
        return views

    def frame(self, tables: Tables) -> pd.DataFrame:
        table = tables.under(self.selection, self.details or self.classes)
        if self.published:
            standings = tables.standings(self.selection)
            if means := across_suites(standings):
                table = pd.concat([table, leaderboard_table(means)], ignore_index=True)
            table = table.join(published_columns([*standings, *means]))
        return wide(table) if self.wide else table


def check_export(path: Path, contents: Contents) -> None:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"The name of an export ends in one of: {', '.join(SUFFIXES)}.")
    more = contents.details or contents.classes or contents.published
    if contents.wide and more and suffix in FRAMES:
        raise InputError("--wide has no room for --details, --classes or --published.")
    if contents.searches and suffix not in (".md", ".tex"):
        raise InputError("--searches adds a table to a .md or .tex file.")


def export(tables: Tables, path: Path, contents: Contents, data_dir: str = "") -> None:
    check_export(path, contents)
    suffix = path.suffix.lower()
    if suffix in FRAMES:
        content = FRAMES[suffix](contents.frame(tables))
    elif suffix == ".md":
        content = to_markdown(contents.views(tables)).encode()
    elif suffix == ".tex":
        content = to_latex(contents.views(tables, PAPER), tables.grid.name).encode()
    elif suffix in FIGURES:
        from dabench.orchestrator.report.figures import draw  # Matplotlib is slow to load

        content = draw(tables, contents.selection, suffix.removeprefix("."))
    else:
        from dabench.orchestrator.report.page import render
        from dabench.orchestrator.workspace.data_folder import DataFolder

        data = DataFolder(data_dir) if data_dir and tables.grid.labels else None
        content = render(tables, contents.selection, contents.published, data).encode()
    write_file(path, content)
