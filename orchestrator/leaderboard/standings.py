"""A score with its trials, and with what `ranking` finds by comparing it with others."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

from dabench.grouping import grouped
from dabench.metrics import METRICS
from dabench.orchestrator.leaderboard.inference import Paired
from dabench.orchestrator.leaderboard.scores import AVERAGE, Score
from dabench.orchestrator.records import recipes
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.records.hparams import Hparams
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.selection import LEAVE_ONE_OUT
from dabench.setting import is_source_only

ROUNDING = 1e-9  # means closer than this are equal


@dataclass(eq=False)
class Standing:
    score: Score
    entries: Sequence[Entry]  # its trials; empty for an average
    parts: Sequence["Standing"] = ()  # the tasks of an average
    device_seconds: float = math.nan
    device: str = ""
    batch_norm_sees_target: bool | None = False  # None if its trials did not record that
    # It trains on labels of images that other rows are scored on, so it is scored on the rest.
    scored_on_a_part: bool = False
    oracle_gap: Paired = field(default_factory=Paired)
    baseline: "Standing | None" = None
    lacks_baseline: bool = False  # it should have one, and no complete row can serve
    gain: Paired = field(default_factory=Paired)
    gap_covered: float = math.nan
    best_rival: "Standing | None" = None  # the best of its group of rivals, which may be itself
    mark: Literal["", "best", "tied", "unsure"] = ""
    rank: float = math.nan  # among its rivals; for an average, the mean over its tasks
    seeds_to_separate: int | None = None  # on the best row: seeds to tell it from the runner-up
    runner_up: "Standing | None" = None

    @property
    def name(self) -> str:
        return self.score.name

    @property
    def complete(self) -> bool:
        """Only complete rows are compared, because the seeds that finish are not a fair sample."""
        return self.score.seeds == self.score.seeds_planned

    @property
    def is_source_only(self) -> bool:
        return is_source_only(self.score.method, self.score.setting)

    @property
    def is_ranking_metric(self) -> bool:
        """Whether its metric is the one that ranks its task, such as accuracy or HOS."""
        return self.score.metric == self.defaults[0].metrics[0]

    @property
    def sign(self) -> int:
        return -1 if METRICS[self.score.metric].lower_is_better else 1

    @cached_property
    def merit(self) -> float:
        """The mean, with a sign that makes higher better."""
        return round(self.sign * self.score.mean, 9)

    @property
    def worst_seed(self) -> int | None:
        values = self.score.by_seed
        return min(values, key=lambda seed: self.sign * values[seed], default=None)

    @property
    def worst_task(self) -> Score | None:
        return min(self.parts, key=lambda part: part.merit).score if self.parts else None

    @property
    def negative_transfer(self) -> bool:
        return self.gain.interval().high < -ROUNDING

    @property
    def tasks(self) -> Sequence["Standing"]:
        """The parts of an average, or else this standing alone."""
        return self.parts or [self]

    @cached_property
    def defaults(self) -> list[Entry]:
        """The default configuration on each of its tasks."""
        return [min(task.entries, key=lambda entry: entry.sample) for task in self.tasks]

    @property
    def hparams(self) -> Hparams:
        return self.defaults[0].hparams

    @cached_property
    def samples(self) -> dict[int, recipes.Samples]:
        """Each seed's configurations."""
        seeds = grouped(self.entries, lambda entry: entry.seed)
        return {own[0].seed: {entry.sample: entry.hparams for entry in own} for own in seeds}

    @cached_property
    def searched_keys(self) -> list[str]:
        """Those in which the samples of one seed differ."""
        seed = max(grouped(self.entries, lambda entry: entry.seed), key=len)
        first, *others = (entry.settings for entry in seed)
        return [key for key in first if any(other.get(key) != first[key] for other in others)]

    @property
    def matched_keys(self) -> list[str]:
        """A row that answers `unknown` by itself has no threshold for its baseline to match."""
        has_threshold = self.hparams.loop.unknown_below > 0
        return [key for key in recipes.NAMED if has_threshold or key != "unknown_below"]

    @cached_property
    def baseline_differences(self) -> list[str]:
        return self.unlike(self.baseline, self.matched_keys) if self.baseline else []

    @cached_property
    def budget_differences(self) -> list[str]:
        if not (best := self.best_rival):
            return []
        shared = [key for key in recipes.BUDGET if key in self.hparams and key in best.hparams]
        return self.unlike(best, shared)

    def conditions(self, keys: Sequence[str]) -> Hashable:
        """Equal for two scores on the same data that agree in these hyperparameters."""
        return self.score.metric, frozenset(
            (entry.suite, entry.task, entry.data_fingerprint, *map(entry.hparams.get, keys))
            for entry in self.defaults
        )

    def over(self, other: Score) -> Paired:
        """By how much it is better, in the seeds that both have."""
        ours, theirs = self.score.by_seed, other.by_seed
        return Paired.of([self.sign * (ours[s] - theirs[s]) for s in ours if s in theirs])

    def differences(self, other: "Standing", keys: Sequence[str]) -> list[recipes.Difference]:
        """From another row on the same tasks, in these keys and in the size of the search."""
        theirs = {task.score.task: task.samples for task in other.tasks}
        by_task = (recipes.over_seeds(t.samples, theirs[t.score.task], keys) for t in self.tasks)
        return list(dict.fromkeys(difference for found in by_task for difference in found))

    def unlike(self, other: "Standing", keys: Sequence[str]) -> list[str]:
        """`differences` in words, and what differed in the trials themselves."""
        found = list(map(str, self.differences(other, keys)))
        ours, theirs = self.score, other.score
        if (ours.ended_early or theirs.ended_early) and ours.steps_taken != theirs.steps_taken:
            found.append("other numbers of steps taken")
        if self.scored_on_a_part != other.scored_on_a_part:
            found.append("other scored images")
        return found


def standings_of(
    scores: Sequence[Score], entries: Sequence[Entry], results: Mapping[str, Result]
) -> Iterator[Standing]:
    def place(item: Entry) -> tuple[str, ...]:
        return item.suite, item.task, item.method, item.variant

    in_rows = (entry for entry in entries if not entry.is_helper)
    cells = {place(cell[0]): cell for cell in grouped(in_rows, place)}
    helpers = {own[0].stands_in_for: own for own in grouped(entries, lambda e: e.stands_in_for)}
    rows: dict[tuple[str, ...], list[Standing]] = {}
    for score in scores:  # averages come last
        row = rows.setdefault((score.suite, score.method, score.variant, score.metric), [])
        if score.task == AVERAGE:
            keys = [part.hparams for part in row]
            if len({(k.loop.weights, k.frozen, k.loop.batch_size) for k in keys}) == 1:
                yield _of_average(score, row)
            continue
        cell = paid = cells[score.place]
        if score.selection == LEAVE_ONE_OUT:
            paid = cell + [other for own in cell for other in helpers.get(own.trial_id, ())]
        row.append(_of_task(score, cell, [results[t] for t in {e.trial_id for e in paid}]))
        yield row[-1]


def _of_average(score: Score, parts: Sequence[Standing]) -> Standing:
    seconds = fmean(part.device_seconds for part in parts)
    devices = {device for part in parts for device in part.device.split(", ")}
    moved = _any_of([part.batch_norm_sees_target for part in parts])
    return Standing(score, (), parts, seconds, ", ".join(sorted(devices)), moved)


def _of_task(score: Score, cell: Sequence[Entry], spent: Sequence[Result]) -> Standing:
    devices = {result.provenance.get("device", "") for result in spent} - {""}
    seconds = math.nan
    if score.seeds == score.seeds_planned:
        seconds = math.fsum(map(_device_seconds, spent)) / score.seeds
    sees_target = score.setting.sees_unlabelled_target
    moved = [r.target_moved_statistics for r in spent if sees_target and r.status == "done"]
    return Standing(score, cell, (), seconds, ", ".join(sorted(devices)), _any_of(moved))


def _any_of(answers: Sequence[bool | None]) -> bool | None:
    return any(answers) or (None if None in answers else False)


def _device_seconds(result: Result) -> float:
    """A device is a whole GPU, or one processor core."""
    share = float(result.provenance.get("gpu_share", 0))
    return result.train_seconds * (share or float(result.provenance.get("threads", 1)))
