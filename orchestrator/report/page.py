"""Fills the report's templates. Every text that goes in is escaped."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dabench import __version__
from dabench.orchestrator.display import cells, details, notes
from dabench.orchestrator.display.board import Board, boards, name_and_keys
from dabench.orchestrator.display.names import TYPED
from dabench.orchestrator.display.peeking import rule_views, shortfalls
from dabench.orchestrator.display.published import published_views
from dabench.orchestrator.display.summary import summarize
from dabench.orchestrator.display.view import TextTable, said_once
from dabench.orchestrator.leaderboard.scores import AVERAGE, Score
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.report.charts import Axis
from dabench.orchestrator.report.close_up import CloseUp, Features
from dabench.orchestrator.report.sweeps import plots
from dabench.orchestrator.report.verdicts import ShownVerdict
from dabench.orchestrator.selection import RULES
from dabench.orchestrator.verdict.panel import panels
from dabench.orchestrator.verdict.recommendation import has_verdict
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.setting import Setting

# These labels head a group of rows, and the others go beside a row.
GROUP_LABELS = "setting", "backbone", "weights", "protocol"


@dataclass(frozen=True)
class RowGroup:
    labels: Mapping[str, str]
    rows: list[tuple[Mapping[str, str], Mapping[str, Standing]]]  # own labels, standings by task

    def on(self, task: str) -> list[tuple[Mapping[str, str], Standing]]:
        return [(labels, row[task]) for labels, row in self.rows if task in row]


@dataclass(frozen=True)
class Comparison:
    """The rows of one board on one task."""

    board: Board
    task: str
    standings: Sequence[Standing]

    @property
    def name(self) -> str:
        return _place(self.standings[0].score)

    @property
    def axis(self) -> Axis:
        """Cuts very long intervals, such as those of two seeds, which would flatten the rest."""
        compared = [standing.gain for standing in self.standings if standing.gain.count]
        limit = 3 * max((abs(gain.mean) for gain in compared), default=0) + 5
        ends = [end for gain in compared for end in gain.interval() if not math.isnan(end)]
        shown = [min(max(end, -limit), limit) for end in ends]
        return Axis.over([0, *(gain.mean for gain in compared), *shown], 14, 286)


def render(
    tables: Tables,
    selection: str | None = None,
    published: bool = False,
    data: DataFolder | None = None,
) -> str:
    standings = tables.standings(selection)
    every, rule = boards(standings), standings[0].score.selection
    comparisons = [
        Comparison(board, task, board.column(task))
        for board in every
        for task in _average_first(board.tasks)
    ]
    features = Features(tables)
    close_ups = {s: CloseUp(s, tables, features) for s in standings if s.score.task != AVERAGE}
    maps = [(s, found.trial_id) for s, close_up in close_ups.items() for found in close_up.maps]
    upper_bound = RULES[rule].reads == "scored_labels"
    shows_gaps = not upper_bound and any(abs(s.oracle_gap.mean) > 0 for s in standings)
    context: dict[str, Any] = {
        "name": tables.grid.name,
        "version": __version__,
        "rule": rule,
        "upper_bound": upper_bound,
        "shows_gaps": shows_gaps,
        "states": Counter(tables.results[trial].status for trial in tables.grid.trials),
        "boards": every,
        "board_notes": _board_notes(every, shows_gaps),
        "baseline": tables.baseline,
        "comparisons": comparisons,
        "close_ups": close_ups,
        "sweeps": [
            (c, found) for c in comparisons if (found := plots(c.standings, tables.results))
        ],
        "verdicts": [ShownVerdict(p, data) for p in panels(tables)] if has_verdict(tables) else [],
        "summary": [line for board in every for line in summarize(board)],
        "features": {trial_id: features.points(trial_id) for _, trial_id in maps},
        "classes": {
            _class_list(s): tables.predictions.classes(s) for s, _ in maps if s.score.seeds
        },
        "predictions": tables.predictions,
        "rules": rule_views(shortfalls(tables)),
        "published": published_views(standings) if published else [],
    }
    return _templates().get_template("report.html").render(context)


def _place(score: Score) -> str:
    """The name of a task in the page's menus and in its address."""
    return f"{score.suite}/{score.task}" + (
        f" {score.metric}" if score.metric != "accuracy" else ""
    )


def _board_notes(every: Sequence[Board], shows_gaps: bool) -> list[list[str]]:
    """Each note stays beside the first table of its suite that needs it."""
    keys = [
        "Shading shows the gain over the baseline. Choose a score to see where it comes from; "
        "arrow keys move between scores.",
        *details.meanings(["to oracle"] if shows_gaps else []),
    ]
    views = (TextTable("", [], [], [*b.notes(settings=False), *keys], 0, b.key) for b in every)
    return [view.notes for view in said_once(views)]


def _class_list(standing: Standing) -> str:
    """Rows with this name share their classes, which depend on the task if it is open-set."""
    score = standing.score
    open_set = "hos" in standing.defaults[0].metrics
    return f"{score.suite}/{score.task} {score.protocol}" if open_set else score.suite


def _row_groups(board: Board) -> list[RowGroup]:
    """In the order of the settings, which puts those that see the most last."""
    groups: dict[tuple[str, ...], RowGroup] = {}
    for values, row in board.rows.items():
        own = dict(zip(board.labels, values, strict=True))
        shared = {label: own.pop(label) for label in GROUP_LABELS if label in own}
        del own["method"]
        groups.setdefault(tuple(shared.values()), RowGroup(shared, [])).rows.append((own, row))
    return sorted(
        groups.values(), key=lambda group: [*Setting].index(Setting(group.labels["setting"]))
    )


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
    templates.globals.update(cells=cells, typed=TYPED, details=details, remarks=notes, place=_place)
    templates.globals.update(average_first=_average_first, row_groups=_row_groups)
    templates.globals.update(class_list=_class_list, name_and_keys=name_and_keys)
    templates.filters["number"] = cells.number
    templates.filters["signed"] = cells.signed
    templates.tests["finite"] = math.isfinite
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates
