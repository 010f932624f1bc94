"""Fills the report's templates. Every text that goes in is escaped."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dabench import __version__
from dabench.orchestrator.leaderboard import details, view
from dabench.orchestrator.leaderboard.peeking import rule_views
from dabench.orchestrator.leaderboard.published import published_views
from dabench.orchestrator.leaderboard.scores import AVERAGE
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.report.charts import Axis
from dabench.orchestrator.report.close_up import CloseUp
from dabench.orchestrator.report.features import describe
from dabench.orchestrator.selection import RULES


@dataclass(frozen=True)
class Comparison:
    """The rows of one board on one task."""

    board: view.Board
    task: str
    standings: Sequence[Standing]

    @property
    def axis(self) -> Axis:
        """Two seeds give intervals so long that they would flatten the rest: those are cut."""
        compared = [standing.gain for standing in self.standings if standing.gain.count]
        reach = 3 * max((abs(gain.mean) for gain in compared), default=0) + 5
        ends = [end for gain in compared for end in gain.interval() if not math.isnan(end)]
        shown = [min(max(end, -reach), reach) for end in ends]
        return Axis.over([0, *(gain.mean for gain in compared), *shown], 14, 286)


def render(tables: Tables, selection: str | None = None, published: bool = False) -> str:
    standings = tables.standings(selection)
    boards, rule = view.boards(standings), standings[0].score.selection
    comparisons = [
        Comparison(board, task, board.column(task))
        for board in boards
        for task in _average_first(board.tasks)
    ]
    close_ups = {s: CloseUp(s, tables) for s in standings if s.score.task != AVERAGE}
    mapped = dict.fromkeys(t for close_up in close_ups.values() for t in close_up.mapped.values())
    features = {t: describe(tables.predictions.tensors(t, "features")) for t in mapped}
    context: dict[str, Any] = {
        "name": tables.grid.name,
        "version": __version__,
        "rule": rule,
        "upper_bound": RULES[rule].reads == "scored_labels",
        "states": Counter(tables.results[trial].status for trial in tables.grid.trials),
        "boards": boards,
        "comparisons": comparisons,
        "close_ups": close_ups,
        "ids": {standing: f"row-{index}" for index, standing in enumerate(standings)},
        "features": {trial: found for trial, found in features.items() if found},
        "predictions": tables.predictions,
        "rules": rule_views(tables.rules),
        "published": published_views(standings) if published else [],
    }
    return _templates().get_template("report.html").render(context)


def _average_first(tasks: Sequence[str]) -> list[str]:
    return sorted(tasks, key=lambda task: task != AVERAGE)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("dabench.orchestrator.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(view=view, details=details, average_first=_average_first)
    templates.filters["number"] = view.number
    templates.tests["finite"] = math.isfinite
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates
