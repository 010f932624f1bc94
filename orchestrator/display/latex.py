"""Tables as LaTeX, ready to paste into a paper. Users' text stays text."""

import re
import textwrap
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from dabench.orchestrator.display.board import FOOTNOTE_SIGNS
from dabench.orchestrator.display.formats import cells, one_line
from dabench.orchestrator.display.notes import BEST
from dabench.orchestrator.display.view import TextTable

LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # they are options after \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "★": r"$^\star$",
    "≈": r"$^\approx$",
    "↓": r"$^\downarrow$",
    **{sign: f"$^{unicodedata.normalize('NFKC', sign)}$" for sign in FOOTNOTE_SIGNS},
    "→": r"$\to$",
    "–": "--",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
}
LATIN = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆćČčĚěĞğİıŁłŃńŐőŒœŘřŚśŞşŠšŹźŻżŽž"
SUPERSCRIPTS = "†‡★≈?↓" + FOOTNOTE_SIGNS
LONGEST_PLAIN = 20  # characters in a cell whose remark stays on the same line
LONGEST_LINE = 60
LINES_PER_PAGE = 30  # of one table, which leaves room for its caption and notes
TABLES_PER_PAGE_BREAK = 10  # LaTeX fails when too many tables wait for a place


def to_latex(views: Sequence[TextTable], grid: str) -> str:
    parts = [part for view in views for part in _split(view)]
    tables = list(map(_table, parts, _labels(parts, grid)))
    starts = range(0, len(tables), TABLES_PER_PAGE_BREAK)
    pages = ("\n".join(tables[start : start + TABLES_PER_PAGE_BREAK]) for start in starts)
    return "% Needs \\usepackage{booktabs,graphicx}.\n" + "\\clearpage\n".join(pages)


def _split(view: TextTable) -> Iterator[TextTable]:
    """A LaTeX table cannot break across pages, so a long one goes on in further tables."""
    heights = (max(map(len, map(_lines, row))) for row in view.rows)
    pages = [(end - 1) // LINES_PER_PAGE for end in accumulate(heights)]
    for page in sorted(set(pages)) or [0]:
        start = bisect_left(pages, page)
        yield replace(
            view,
            summary=() if start else view.summary,
            title=view.title + (" (continued)" if start else ""),
            rows=view.rows[start : bisect_right(pages, page)],
            strong=frozenset((down - start, across) for down, across in view.strong),
        )


def _labels(views: Sequence[TextTable], grid: str) -> Iterator[str]:
    """Labels such as `tab:office-office31-accuracy`, with a number where one would repeat."""
    seen: Counter[str] = Counter()
    for view in views:
        label = re.sub(r"[^A-Za-z0-9]+", "-", f"{grid} {view.key}")
        seen[label] += 1
        yield f"tab:{label}" + (f":{seen[label]}" if seen[label] > 1 else "")


def _table(view: TextTable, label: str) -> str:
    def line(row: Iterable[str]) -> str:
        return rf"{' & '.join(row)} \\"

    columns = "l" * view.labels + "c" * (len(view.header) - view.labels)
    notes = " ".join(view.notes).replace(BEST, BEST.replace("★ The", "Bold: the"))
    if view.strong:  # bold type says what the star does
        view = replace(view, rows=[[cell.replace("★", "") for cell in row] for row in view.rows])
    return "\n".join([
        *(f"% {_text(sentences)}" for sentences in view.summary),
        r"\begin{table}[htbp]\centering\setlength{\tabcolsep}{5pt}",
        rf"\caption{{{_text(view.title)}.}}\label{{{label}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", line(map(_text, view.header)), r"\midrule"),
        *map(line, cells(view, _cell, r"\textbf{{\boldmath {}}}")),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip{{\footnotesize\raggedright {_text(notes)}\par}}",
        "\\end{table}\n",
    ])  # fmt: skip


def _cell(raw: str) -> str:
    lines = _lines(raw)
    if len(lines) < 2:
        return "".join(lines)
    align, body = "c" if raw[:1].isdigit() else "l", r"\\".join(lines)
    body = body.replace(r"\\\scriptsize", r"\\[-3pt]\scriptsize")  # nearer than the next row is
    return rf"\begin{{tabular}}[t]{{@{{}}{align}@{{}}}}{body}\end{{tabular}}"


def _lines(raw: str) -> list[str]:
    """A wide table shrinks to the page, so a long remark or variant goes below, in small type."""
    main, remark = raw, []
    if len(raw) > LONGEST_PLAIN and (found := re.fullmatch(r"(.+?) (\(.*\))", one_line(raw))):
        main, remark = found[1], re.split(r"(?<=[:,]) ", found[2])
    small = (rf"\scriptsize {_text(line)}" for phrase in remark for line in _wrap(phrase))
    return [*map(_figure, _wrap(main)), *small]


def _figure(raw: str) -> str:
    """Signs at the end take no width, so that the figures of a column line up."""
    figure = raw.rstrip(f" {SUPERSCRIPTS}")
    signs = raw[len(figure) :].replace(" ", "")
    text = re.sub(r"(?<!\S)-(?=\d)", "$-$", _text(figure))  # a minus sign, not a hyphen
    text = re.sub(r" \$\\pm\$ ([\d.]+)", r"{\\scriptsize$\\,\\pm$\1}", text)
    return text + (rf"\rlap{{{_text(signs).replace('?', '$^?$')}}}" if signs else "")


def _wrap(raw: str) -> list[str]:
    return textwrap.wrap(raw, LONGEST_LINE, break_long_words=False, break_on_hyphens=False)


def _text(raw: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", one_line(raw))))


def _character(character: str) -> str:
    """pdfLaTeX stops at a letter that its default font lacks, so that letter shows as its code."""
    if character in LATEX:
        return LATEX[character]
    if " " <= character <= "~" or character in LATIN:
        return character
    return f"{{[}}U+{ord(character):04X}]"
