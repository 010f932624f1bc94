"""A leaderboard as a file. In each format, users' text stays text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

import pandas as pd

from dabench.orchestrator.leaderboard.view import View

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
    "★": r"$^\star$",
    "≈": r"$^\approx$",
    "↓": r"$^\downarrow$",
    "–": "--",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
}
LATIN = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆćČčĚěĞğİıŁłŃńŐőŒœŘřŚśŞşŠšŹźŻżŽž"


def to_csv(table: pd.DataFrame) -> bytes:
    def as_text(cell: object) -> object:  # a spreadsheet would run these as formulas
        return f"'{cell}" if isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) else cell

    texts = {
        name: column.map(as_text) for name, column in table.items() if column.dtype.kind == "O"
    }
    safe = pd.DataFrame(dict(table.items()) | texts).rename(columns=as_text)
    return safe.to_csv(index=False).encode()


def to_markdown(views: Sequence[View]) -> str:
    def text(raw: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(raw))

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    return "\n".join(
        "\n".join([
            f"**{text(view.title)}**\n",
            line(list(map(text, view.header))),
            "|---" * len(view.header) + "|",
            *map(line, _cells(view, text, "**{}**")),
            f"\n{text(' '.join(view.notes))}\n" if view.notes else "",
        ])
        for view in views
    )  # fmt: skip


def to_latex(views: Sequence[View]) -> str:
    def text(raw: str) -> str:
        return "".join(map(_latex_character, unicodedata.normalize("NFC", _one_line(raw))))

    def line(cells: Iterable[str]) -> str:
        return rf"{' & '.join(cells)} \\"

    def table(view: View) -> str:
        columns = "l" * view.labels + "r" * (len(view.header) - view.labels)
        return "\n".join([
            r"\begin{table}[htbp]\centering",
            rf"\caption{{{text(view.title)}.}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", line(map(text, view.header)), r"\midrule"),
            *map(line, _cells(view, text, r"\textbf{{{}}}")),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\par\smallskip{{\footnotesize\raggedright {text(' '.join(view.notes))}\par}}",
            "\\end{table}\n",
        ])  # fmt: skip

    # LaTeX holds only so many tables that wait for a place.
    pages = (views[start : start + 10] for start in range(0, len(views), 10))
    body = "\\clearpage\n".join("\n".join(map(table, page)) for page in pages)
    return "% Needs \\usepackage{booktabs,graphicx}.\n" + body


def _cells(view: View, text: Callable[[str], str], bold: str) -> Iterator[list[str]]:
    for down, row in enumerate(view.rows):
        yield [
            bold.format(text(cell)) if (down, across) in view.strong else text(cell)
            for across, cell in enumerate(row)
        ]


def _one_line(raw: str) -> str:
    return " ".join(raw.split())


def _latex_character(character: str) -> str:
    """pdfLaTeX stops at a letter that its default font lacks, so that one shows as its code."""
    if character in LATEX:
        return LATEX[character]
    if " " <= character <= "~" or character in LATIN:
        return character
    return f"{{[}}U+{ord(character):04X}]"
