"""The gains and the sweeps as figures for a paper: a PDF with a page each, or one SVG."""

import io
import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure, FigureBase

from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.orchestrator.display.board import Board, boards
from dabench.orchestrator.display.names import PAPER
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.report.sweeps import Plot, plots
from dabench.orchestrator.selection import RULES

WIDTH = 6.75  # inches: the text of a two-column paper
MOST_ACROSS = 4  # panels
GREY = "0.35"
MARKERS = "osD^v<>p"  # series stay apart in a grey print
STYLE: Any = {
    **{"font.size": 8, "axes.titlesize": 8, "figure.titlesize": 9, "figure.labelsize": 8},
    **{"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False},
    **{"lines.markersize": 4, "lines.linewidth": 1.2},
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # text stays editable
    "text.parse_math": False,  # a name may hold a dollar sign
}


@dataclass(frozen=True)
class Drawing:
    height: float  # inches
    paint: Callable[[FigureBase], None]


def draw(tables: Tables, selection: str | None, kind: str) -> bytes:
    every = boards(tables.standings(selection), PAPER)
    drawings = [drawing for board in every for drawing in _drawings(board, tables)]
    if not drawings:
        raise InputError(
            f"{tables.grid.name} has nothing to draw: no sweep, no search, and no gain over a "
            "baseline. Name a row with --baseline, or add source_only to the grid."
        )
    file = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        if kind == "pdf":
            with PdfPages(file) as pages:
                for drawing in drawings:
                    pages.savefig(_stacked([drawing]))
        else:
            _stacked(drawings).savefig(file, format=kind)
    return file.getvalue()


def _stacked(drawings: Sequence[Drawing]) -> Figure:
    heights = [drawing.height for drawing in drawings]
    figure = Figure((WIDTH, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(drawings), squeeze=False, height_ratios=heights)
    for drawing, part in zip(drawings, parts.flat, strict=True):
        drawing.paint(part)
    return figure


def _drawings(board: Board, tables: Tables) -> Iterator[Drawing]:
    if rows := list(dict.fromkeys(PAPER.row(s.score) for s in board.standings if s.gain.count)):
        tasks = [task for task in board.tasks if any(s.gain.count for s in board.column(task))]
        lines = sum(len(_wrapped(row).splitlines()) for row in rows)
        height = 0.5 + _down(len(tasks)) * (0.7 + 0.17 * lines)
        yield Drawing(height, partial(_gains, board, rows, tasks))
    found = [(t, p) for t in board.tasks for p in plots(board.column(t), tables.results, PAPER)]
    for same in grouped(found, lambda pair: (pair[1].key, pair[1].searched)):
        yield Drawing(0.9 + 1.6 * _down(len(same)), partial(_sweep, board, dict(same)))


def _gains(board: Board, rows: Sequence[str], tasks: Sequence[str], figure: FigureBase) -> None:
    for task, axes in _panels(figure, board, tasks, shared=True).items():
        compared = [standing for standing in board.column(task) if standing.gain.count]
        for standing in compared:
            gain, place = standing.gain, rows.index(PAPER.row(standing.score))
            reach = gain.interval().high - gain.mean
            axes.errorbar(gain.mean, place, xerr=reach, fmt="o", color="C0", capsize=2)
        axes.axvline(0, color=GREY, linestyle="--", linewidth=0.8)
        axes.set_yticks(range(len(rows)), map(_wrapped, rows))
        axes.tick_params(labelbottom=True)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        first, *others = {
            s.baseline.score.place: s.baseline.score for s in compared if s.baseline
        }.values()
        at_zero = "each row's baseline" if others else f"{PAPER.row(first)}, {first.mean:.1f}"
        axes.set_xlabel(_wrapped(f"0 is {at_zero}"), color=GREY, fontsize=7)
    tested = any(standing.gain.count > 1 for standing in board.standings)
    spread = "with its 95% interval over seeds" if tested else "from one seed"
    figure.supxlabel(f"Gain in {board.measure}, {spread}")


def _sweep(board: Board, by_task: Mapping[str, Plot], figure: FigureBase) -> None:
    names = list(dict.fromkeys(name for plot in by_task.values() for name in plot.series))
    legend: dict[str, Any] = {}
    for task, axes in _panels(figure, board, list(by_task), shared=False).items():
        plot = by_task[task]
        for name in plot.series:
            legend[name] = _series(axes, plot, name, names.index(name))
        for score in plot.baselines:
            line = axes.axhline(score.mean, color=GREY, linestyle="--", linewidth=0.8)
            legend[PAPER.row(score)] = line
        if plot.x.logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.tick_params(which="minor", labelbottom=False)
        if plot.x.numeric and not plot.searched and plot.x.few:
            axes.set_xticks(sorted({p.value for points in plot.series.values() for p in points}))
            axes.minorticks_off()
        axes.set_xlabel(plot.key)
    figure.supylabel(board.measure)
    key = "dots are trials, and rings the chosen ones" if plot.searched else "± standard error"
    labels = list(map(_wrapped, legend))
    figure.legend(legend.values(), labels, loc="outside lower center", ncols=3, title=key)


def _series(axes: Axes, plot: Plot, name: str, index: int) -> Any:
    points = [point for _, point in plot.placed(name)]
    x = [point.value if plot.x.numeric else str(point.value) for point in points]
    y, colour, marker = [p.score for p in points], f"C{index}", MARKERS[index % len(MARKERS)]
    if not plot.searched:
        errors, line = [point.stderr for point in points], "-" if plot.x.numeric else ""
        return axes.errorbar(x, y, errors, fmt=marker + line, color=colour, capsize=2)
    for value, point in zip(x, points, strict=True):
        if point.chosen:
            axes.plot([value], [point.score], "o", color=colour, fillstyle="none", markersize=9)
    return axes.plot(x, y, marker, color=colour, alpha=0.6)[0]


def _panels(
    figure: FigureBase, board: Board, tasks: Sequence[str], shared: bool
) -> dict[str, Axes]:
    down = _down(len(tasks))
    every = figure.subplots(
        down, math.ceil(len(tasks) / down), sharex=shared, sharey=shared, squeeze=False
    )
    for spare in every.flat[len(tasks) :]:
        spare.remove()
    panels = dict(zip(tasks, every.flat, strict=False))
    for task, axes in panels.items():
        axes.set_title(PAPER.task(board.column(task)[0].score))
    suite, rule = PAPER.suite(board.first.suite), RULES[board.first.selection]
    figure.suptitle(f"{suite}, at {rule.description}")
    return panels


def _down(panels: int) -> int:
    return math.ceil(panels / MOST_ACROSS)


def _wrapped(name: str) -> str:
    return textwrap.fill(name, 28)
