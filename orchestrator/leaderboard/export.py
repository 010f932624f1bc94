"""Writes a leaderboard, under one selection rule, in the format that a file's name asks for."""

from collections.abc import Callable
from pathlib import Path

from dabench.errors import InputError
from dabench.orchestrator.leaderboard.formats import to_csv, to_latex, to_markdown
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.workspace.storage import write_file

FORMATS: dict[str, Callable[[Tables, str | None], bytes]] = {
    ".csv": lambda tables, rule: to_csv(tables.under(rule)),
    ".parquet": lambda tables, rule: tables.under(rule).to_parquet(index=False),
    ".md": lambda tables, rule: to_markdown(tables.view(rule)).encode(),
    ".tex": lambda tables, rule: to_latex(tables.view(rule)).encode(),
}


def export(tables: Tables, path: Path, selection: str | None = None) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"The name of an export ends in one of: {', '.join(FORMATS)}.")
    write_file(path, FORMATS[path.suffix.lower()](tables, selection))
