"""A leaderboard as a file. In each format, users' text stays text."""

import re
from collections.abc import Sequence

import pandas as pd

from dabench.orchestrator.leaderboard.view import LABELS, View

LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # after \\ they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "–": "--",
}


def to_csv(table: pd.DataFrame) -> bytes:
    def as_text(cell: object) -> object:  # a spreadsheet would run these as formulas
        return f"'{cell}" if isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) else cell

    return table.map(as_text).rename(columns=as_text).to_csv(index=False).encode()


def to_markdown(views: Sequence[View]) -> str:
    def text(raw: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", raw)

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    return "\n".join(
        "\n".join([
            f"**{text(view.title)}**\n",
            line(view.header),
            "|---" * len(view.header) + "|",
            *map(line, view.rows),
            f"\n{text(' '.join(view.notes))}\n",
        ])
        for view in views
    )  # fmt: skip


def to_latex(views: Sequence[View]) -> str:
    def text(raw: str) -> str:
        return raw.translate(str.maketrans(LATEX))

    def line(cells: Sequence[str]) -> str:
        return rf"{' & '.join(map(text, cells))} \\"

    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(
        "\n".join([
            r"\begin{table}\centering",
            rf"\caption{{{text(view.title)}. {text(' '.join(view.notes))}}}",
            rf"\begin{{tabular}}{{{'l' * len(LABELS) + 'r' * (len(view.header) - len(LABELS))}}}",
            *(r"\toprule", line(view.header), r"\midrule", *map(line, view.rows), r"\bottomrule"),
            "\\end{tabular}\n\\end{table}\n",
        ])
        for view in views
    )  # fmt: skip
