"""Plots of the score against each key that a grid sweeps or searches."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from dabench.orchestrator.display.board import name_and_keys
from dabench.orchestrator.display.names import TYPED, Names
from dabench.orchestrator.leaderboard.scores import Score
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.records.grid import with_keys
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.report.charts import Axis
from dabench.orchestrator.selection import best_evaluation, rule_for

LEFT, RIGHT, BOTTOM, TOP = 44, 462, 226, 10  # of the plotted area, as in `Chart`
MARGIN = 34  # between that area's edges and the outer values
LETTER = 8  # about the width of one letter of a tick's text
MOST_TICKS = 8
LOG_RATIO = 4  # values that span this factor may get a logarithmic axis


@dataclass(frozen=True)
class Point:
    row: Standing
    value: Any
    score: float
    stderr: float = math.nan
    chosen: bool = False  # by the selection rule, among the samples of one seed


@dataclass(frozen=True)
class Plot:
    key: str
    searched: bool  # its points are single trials. Otherwise they are rows of the leaderboard
    series: Mapping[str, Sequence[Point]]

    @cached_property
    def baselines(self) -> list[Score]:
        """Those of its rows, unless the sweep draws them itself."""
        rows = dict.fromkeys(point.row for points in self.series.values() for point in points)
        found = dict.fromkeys(row.baseline for row in rows)
        return [row.score for row in found if row and (self.searched or row not in rows)]

    @cached_property
    def x(self) -> "ValueAxis":
        return ValueAxis([point.value for points in self.series.values() for point in points])

    @cached_property
    def y(self) -> Axis:
        points = [point for points in self.series.values() for point in points]
        ends = (point.score + side * point.stderr for point in points for side in (-1, 1))
        return Axis.over(
            [*(point.score for point in points), *ends, *(b.mean for b in self.baselines)],
            BOTTOM,
            TOP,
        )

    def placed(self, name: str) -> list[tuple[float, Point]]:
        """From left to right. Series move apart slightly, where they share their few values."""
        order, count = [*self.series].index(name), len(self.series)
        shift = (order - (count - 1) / 2) * min(6, 24 / count) if self.x.few else 0
        points = ((round(self.x(point.value) + shift, 1), point) for point in self.series[name])
        return sorted(points, key=lambda placed: placed[0])


class ValueAxis:
    """Numbers lie on a linear or a logarithmic scale. Other values get equal spaces."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.numeric = all(type(value) in (int, float) for value in values)
        distinct = sorted(set(values)) if self.numeric else dict.fromkeys(map(_text, values))
        self._values: list[Any] = list(distinct)
        self.few = len(self._values) <= MOST_TICKS or not self.numeric
        self.logarithmic = self.numeric and _is_spread_by_factors(self._values)

    def __call__(self, value: Any) -> float:
        low, high = self._scaled(self._values[0]), self._scaled(self._values[-1])
        share = (self._scaled(value) - low) / (high - low) if high > low else 0.5
        margin = MARGIN if self.numeric else (RIGHT - LEFT) / len(self._values) / 2
        return round(LEFT + margin + share * (RIGHT - LEFT - 2 * margin), 1)

    @property
    def ticks(self) -> Iterator[tuple[float, str]]:
        """A number is left out where it would overlap the one before. A text is cut short."""
        free_from = 0.0
        room = max(int((RIGHT - LEFT) / len(self._values) / LETTER) - 1, 2)
        for value in self._values if self.few else self._round_values():
            text = _text(value)
            if not self.numeric and len(text) > room:
                text = f"…{text[1 - room :]}"  # names such as those of weights differ at their end
            if (half := LETTER * len(text) / 2) <= self(value) - free_from:
                free_from = self(value) + half + LETTER / 2
                yield self(value), text

    def _round_values(self) -> list[float]:
        low, high = self._values[0], self._values[-1]
        ticks = Axis.over(self._values, 0, 1).ticks
        if self.logarithmic:
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            factors = (1,) if high / low > 300 else (1, 2, 5)
            ticks = [factor * 10.0**power for power in powers for factor in factors]
        return [tick for tick in ticks if LEFT <= self(tick) <= RIGHT]

    def _scaled(self, value: Any) -> float:
        if not self.numeric:
            return self._values.index(_text(value))
        return math.log(value) if self.logarithmic else value


def plots(
    standings: Sequence[Standing], results: Mapping[str, Result], names: Names = TYPED
) -> list[Plot]:
    """For the rows of one task, or of one average."""
    return [*_swept(standings, names), *_searched(standings, results, names)]


def _series_name(score: Score, key: str, names: Names) -> str:
    """The row's name without this key. A label is used only if a sweep of this key shares it."""
    name, keys = name_and_keys(score)
    if not (score.label and key in keys):
        name, keys = names.row(replace(score, label="", variant="")), score.keys
    return with_keys(name, {other: value for other, value in keys.items() if other != key})


def _swept(standings: Iterable[Standing], names: Names) -> Iterator[Plot]:
    """A line joins the rows of one method whose variants differ in one key only."""
    by_key: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for standing in (standing for standing in standings if standing.complete):
        score = standing.score
        for key, value in standing.defaults[0].own_keys.items():
            by_key[key][_series_name(score, key, names)].append(
                Point(standing, value, score.mean, score.stderr)
            )
    for key, series in by_key.items():
        if lines := {name: points for name, points in series.items() if len(points) > 1}:
            yield Plot(key, False, lines)


def _searched(
    standings: Iterable[Standing], results: Mapping[str, Result], names: Names
) -> Iterator[Plot]:
    by_key: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for standing in (s for s in standings if s.entries and s.score.samples > 1):
        score, keys = standing.score, standing.searched_keys
        rule = rule_for(score.selection, score.setting)
        for entry in standing.entries:
            result, settings = results[entry.trial_id], entry.settings
            history = result.history if result.status == "done" else ()
            pick = best_evaluation(rule, history, entry.source_validates)
            if pick and math.isfinite(value := pick.target.get(score.metric, math.nan)):
                chosen = entry.trial_id in score.trial_ids
                for key in (key for key in keys if key in settings):
                    by_key[key][names.row(score)].append(
                        Point(standing, settings[key], value, chosen=chosen)
                    )
    return (Plot(key, True, series) for key, series in by_key.items())


def _is_spread_by_factors(values: Sequence[float]) -> bool:
    """Whether these sorted values lie more evenly on a logarithmic scale than on a linear one."""

    def unevenness(places: Sequence[float]) -> float:
        gaps = ((after - before) / (places[-1] - places[0]) for before, after in pairwise(places))
        return sum(gap**2 for gap in gaps)

    if values[0] <= 0 or values[-1] < LOG_RATIO * values[0] or len(values) < 3:
        return False
    return unevenness([math.log(value) for value in values]) < unevenness(values)


def _text(value: Any) -> str:
    return f"{value:g}" if type(value) is float else str(value)
