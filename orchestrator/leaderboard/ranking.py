"""Compares each score with its baseline, train-on-target, the oracle and its rivals.

This module reads only scores, so it is quick. Statistics of stored predictions are in
`predictions`.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

import numpy as np

from dabench.grouping import grouped
from dabench.metrics import METRICS
from dabench.orchestrator.leaderboard.margins import Margins
from dabench.orchestrator.leaderboard.scores import Score
from dabench.orchestrator.leaderboard.standings import ROUNDING, Standing, standings_of
from dabench.orchestrator.records import recipes
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.records.result import Result
from dabench.setting import Setting

AS_GOOD = 1.0  # points
FEWEST_SEEDS_FOR_AS_GOOD = 3  # two seeds often agree by chance
SAME_IMAGES = ("protocol",)  # on one task and data, these keys decide which images are scored


class Contest:
    """The test of some complete rows, of which the best comes first, on the seeds they share."""

    def __init__(self, rows: Sequence[Standing]) -> None:
        seeds, self._places = set(rows[0].score.by_seed), dict[Standing, int]()
        for row in rows:
            if len(shared := seeds & row.score.by_seed.keys()) > 1:
                seeds, self._places[row] = shared, len(self._places)
        self.seeds = len(seeds) if len(self._places) > 1 else 1
        if self.seeds > 1:
            scores = np.array([[r.sign * r.score.by_seed[s] for s in seeds] for r in self._places])
            self._means, self._margins = scores.mean(1), Margins.of(scores)

    def gap(self, ahead: Standing, behind: Standing) -> tuple[float, float]:
        """The least and the most that it may be. NaN where they share fewer than two seeds."""
        if self.seeds < 2 or not {ahead, behind} <= self._places.keys():
            return math.nan, math.nan
        first, second = self._places[ahead], self._places[behind]
        gap, margin = self._means[first] - self._means[second], self._margins.between[first, second]
        return float(gap - margin), float(gap + margin)

    def is_beaten(self, row: Standing) -> bool:
        """By any row, because the best may be too noisy to beat anything."""
        return any(self.gap(other, row)[0] > ROUNDING for other in self._places)

    def seeds_to_separate(self, ahead: Standing, behind: Standing) -> int | None:
        if math.isnan(gap := fmean(self.gap(ahead, behind))):
            return None
        return self._margins.seeds_to_separate(self._places[ahead], self._places[behind], gap)


def rank(
    scores: Sequence[Score],
    oracle: Sequence[Score],
    entries: Sequence[Entry],
    results: Mapping[str, Result],
    scored_on_a_part: Collection[str] = (),
    baseline: str | None = None,
) -> list[Standing]:
    """The standing of each score under one rule. `scored_on_a_part` holds trial ids.

    `baseline` names the row that gains are over, in place of each row's source-only.
    """
    standings = list(standings_of(scores, entries, results))
    upper_bounds = {(s.place, s.metric): s for s in oracle if s.seeds == s.seeds_planned}
    for standing in standings:
        score = standing.score
        standing.scored_on_a_part = any(t in scored_on_a_part for t in score.trial_ids)
        if standing.complete and (best := upper_bounds.get((score.place, score.metric))):
            standing.oracle_gap = Standing(best, ()).over(score)
    merits = {s.score.place: s.merit for s in standings if s.is_ranking_metric and s.complete}
    shared = SAME_IMAGES if baseline else recipes.RECIPE
    for alike in grouped(standings, lambda s: s.conditions(shared)):
        baselines = [s for s in alike if (s.name == baseline if baseline else s.is_source_only)]
        baselines.sort(key=lambda s: -merits.get(s.score.place, -math.inf))
        _measure_gains(alike, baselines)
    for rivals in contests(standings):
        if len(rivals) > 1:
            _give_ranks(rivals)
            if not rivals[0].score.setting.sees_target_labels:
                _give_marks(rivals)
    return standings


def contests(standings: Sequence[Standing]) -> list[list[Standing]]:
    """Groups of complete rows that are scored on the same images, each with its best first.

    One holds all rows without target labels, whatever their setting or backbone. Rows with a few
    target labels are ranked among themselves, and rows with all of them are in no contest.
    """
    entrants = (s for s in standings if s.complete and s.score.setting is not Setting.SUPERVISED)
    groups = grouped(
        (s for s in entrants if METRICS[s.score.metric].has_winner),
        lambda s: (s.score.setting.sees_target_labels, s.conditions(SAME_IMAGES)),
    )
    return [sorted(group, key=lambda standing: -standing.merit) for group in groups]


def _measure_gains(alike: Sequence[Standing], baselines: Sequence[Standing]) -> None:
    ceilings = [s for s in alike if s.score.setting is Setting.SUPERVISED]
    for standing in (s for s in alike if s.complete and s not in baselines):
        baseline = _nearest(standing, baselines)
        if not (baseline and baseline.complete):
            standing.lacks_baseline = standing not in ceilings
            continue
        standing.baseline, standing.gain = baseline, standing.over(baseline.score)
        ceiling = _nearest(standing, ceilings)
        if (
            ceiling
            and ceiling.complete
            and not ceiling.scored_on_a_part
            and standing not in ceilings
        ):
            gap = ceiling.over(baseline.score).mean
            standing.gap_covered = 100 * standing.gain.mean / gap if gap > ROUNDING else math.nan


def _nearest(standing: Standing, candidates: Sequence[Standing]) -> Standing | None:
    """The candidate whose search and common settings differ least; of several, the first."""
    if len(candidates) == 1:
        return candidates[0]
    return min(
        candidates,
        key=lambda other: recipes.distance(standing.differences(other, standing.matched_keys)),
        default=None,
    )


def _give_ranks(rivals: Sequence[Standing]) -> None:
    """Equal means share the mean of their ranks."""
    merits = [{task.score.task: task.merit for task in rival.tasks} for rival in rivals]
    for standing, own in zip(rivals, merits, strict=True):
        standing.best_rival = rivals[0]
        standing.rank = fmean(
            0.5 + sum((other[task] > merit) + (other[task] == merit) / 2 for other in merits)
            for task, merit in own.items()
        )


def _give_marks(rivals: Sequence[Standing]) -> None:
    best, contest = rivals[0], Contest(rivals)
    is_tested = any(rival.score.seeds > 1 for rival in rivals)
    for rival in rivals:
        if round(rival.score.mean, 1) == round(best.score.mean, 1):  # as the table prints them
            rival.mark = "best"
        elif contest.seeds >= FEWEST_SEEDS_FOR_AS_GOOD and contest.gap(best, rival)[1] <= AS_GOOD:
            rival.mark = "tied"
        elif is_tested and not contest.is_beaten(rival):
            rival.mark = "unsure"
    if rivals[1].mark != "best":
        best.runner_up = rivals[1]
        best.seeds_to_separate = contest.seeds_to_separate(best, rivals[1])
