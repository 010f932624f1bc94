"""A leaderboard's rows, as pure functions of a grid and its results."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dabench.grouping import grouped
from dabench.metrics import METRICS
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.grid import Entry, GridRecord, least_official
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.selection import (
    LEAVE_ONE_OUT,
    NO_SCORE,
    NOT_STORED,
    RULES,
    best_evaluation,
    lacks_scores,
    predates,
    rule_for,
    select,
    with_left_out,
)
from dabench.setting import Setting

AVERAGE = "average"


@dataclass(frozen=True)
class Score:
    """One method on one task, under one rule and metric."""

    suite: str
    task: str
    method: str
    variant: str
    setting: Setting
    backbone: str
    data: str
    selection: str
    metric: str
    by_seed: Mapping[int, float]  # only the seeds that have a score
    seeds_planned: int
    samples: int
    trial_ids: tuple[str, ...]  # the trials that the rule chose
    chosen: Mapping[int, tuple[str, int]]  # each seed's trial and step; empty for an average
    steps: int  # as planned
    steps_taken: tuple[int, ...]  # by each of `trial_ids`
    protocol: str
    transductive: bool
    unfinished: tuple[str, ...]  # counts of the trials that are not done, such as "1 diverged"
    remarks: tuple[str, ...]  # why a seed has no score, or how the rule departs from the setting
    label: str = ""  # the row's, if the grid gives it one
    keys: Mapping[str, str] = field(default_factory=dict)  # what `variant` spells
    swept: Sequence[str] = ()  # those of the keys that a sweep added to its label
    title: str = ""  # the method's name as papers print it

    @property
    def place(self) -> tuple[str, ...]:
        return self.suite, self.task, self.method, self.variant

    @property
    def name(self) -> str:
        """The row's, as users type it."""
        return self.label or (f"{self.method} ({self.variant})" if self.variant else self.method)

    @property
    def note(self) -> str:
        return ", ".join(self.unfinished + self.remarks)

    @property
    def ended_early(self) -> bool:
        """Whether `patience` ended one of the chosen trials."""
        return any(taken < self.steps for taken in self.steps_taken)

    @property
    def seeds(self) -> int:
        return len(self.by_seed)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.by_seed.values()) if self.seeds else math.nan

    @property
    def stderr(self) -> float:
        if self.seeds < 2:
            return math.nan
        squares = math.fsum((value - self.mean) ** 2 for value in self.by_seed.values())
        return math.sqrt(squares / (self.seeds - 1) / self.seeds)


def picks(entry: Entry, result: Result) -> dict[str, Evaluation]:
    """Each rule's choice within one trial. Only a finished trial has any."""
    history = result.history if result.status == "done" else ()
    choices = {
        rule: best_evaluation(
            rule_for(rule, entry.hparams.setting), history, entry.source_validates
        )
        for rule in RULES
    }
    return {rule: choice for rule, choice in choices.items() if choice}


def score_grid(
    grid: GridRecord, results: Mapping[str, Result], rules: Collection[str] = RULES
) -> list[Score]:
    scorer = _Scorer(grid, results)
    in_rows = [entry for entry in grid.entries if not entry.is_helper]
    cells = grouped(in_rows, lambda e: (e.suite, e.task, e.method, e.variant))
    scores = [score for cell in cells for rule in rules for score in scorer.score(cell, rule)]
    tasks = Counter(suite for suite, _ in {(entry.suite, entry.task) for entry in in_rows})
    rows = grouped(scores, lambda s: (s.suite, s.method, s.variant, s.selection, s.metric))
    whole = (row for row in rows if len(row) == tasks[row[0].suite])
    return scores + [average for row in whole if (average := _average(row))]


class _Scorer:
    """Scores a cell, which is all the trials of one row on one task."""

    def __init__(self, grid: GridRecord, results: Mapping[str, Result]) -> None:
        self._grid, self._results = grid, results
        self._helpers: dict[str, dict[str, Entry]] = defaultdict(dict)
        for entry in grid.entries:
            if entry.stands_in_for:
                self._helpers[entry.stands_in_for][entry.trial_id] = entry

    def score(self, cell: Sequence[Entry], selection: str) -> Iterator[Score]:
        first, seeds = cell[0], grouped(cell, lambda e: e.seed)
        rule = rule_for(selection, first.hparams.setting)
        chosen = {own[0].seed: choice for own in seeds if (choice := self._choose(own, rule))}
        unfinished = self._unfinished(cell, rule)
        trial_ids, samples = tuple(trial for trial, _ in chosen.values()), max(map(len, seeds))
        for metric in first.metrics:
            scored = {
                seed: e.target[metric] for seed, (_, e) in chosen.items() if metric in e.target
            }
            remarks = []
            if len(scored) < len(seeds):
                remarks += self._why_unscored(seeds, scored, rule, metric)
            if scored:
                remarks += _caveats(first, rule, samples)
                if any(predates(self._results[entry.trial_id], rule) for entry in cell):
                    remarks.append(f"chosen by an earlier form of {rule}, since corrected")
            yield Score(
                suite=first.suite,
                task=first.task,
                method=first.method,
                variant=first.variant,
                setting=first.hparams.setting,
                backbone=first.hparams.backbone,
                data=first.data,
                selection=selection,
                metric=metric,
                by_seed=scored,
                seeds_planned=len(seeds),
                samples=samples,
                trial_ids=trial_ids,
                chosen={seed: (trial_id, pick.step) for seed, (trial_id, pick) in chosen.items()},
                steps=first.hparams.loop.steps,
                steps_taken=tuple(self._results[t].history[-1].step for t in trial_ids),
                protocol=first.hparams.loop.protocol,
                transductive=first.transductive,
                unfinished=tuple(unfinished),
                remarks=tuple(remarks),
                label=first.row_label,
                keys=first.row_keys,
                swept=first.swept,
                title=first.title,
            )

    def _choose(self, samples: Sequence[Entry], rule: str) -> tuple[str, Evaluation] | None:
        """One seed's trial and step. There is no choice until every sample has finished."""
        if not self._settled(samples, rule) or self._lacks_scores(samples, rule):
            return None
        histories = {entry.sample: self._history(entry, rule) for entry in samples}
        choice = select(rule, histories, samples[0].source_validates)
        ids = {entry.sample: entry.trial_id for entry in samples}
        return (ids[choice.sample], choice.evaluation) if choice else None

    def _lacks_scores(self, entries: Iterable[Entry], rule: str) -> bool:
        return any(lacks_scores(rule, self._results[entry.trial_id]) for entry in entries)

    def _history(self, entry: Entry, rule: str) -> Sequence[Evaluation]:
        own, *others = (self._results[e.trial_id] for e in self._involved([entry], rule))
        if any(result.status != "done" for result in (own, *others)):
            return ()
        return with_left_out(own.history, [r.history for r in others]) if others else own.history

    def _involved(self, entries: Sequence[Entry], rule: str) -> Sequence[Entry]:
        if rule != LEAVE_ONE_OUT:
            return entries
        return [*entries, *(e for own in entries for e in self._helpers[own.trial_id].values())]

    def _settled(self, entries: Sequence[Entry], rule: str) -> bool:
        involved = self._involved(entries, rule)
        return all(self._grid.settled(e, self._results[e.trial_id]) for e in involved)

    def _unfinished(self, cell: Sequence[Entry], rule: str) -> list[str]:
        states: Counter[str] = Counter()
        for entry in self._involved(cell, rule):
            result = self._results[entry.trial_id]
            pruned = not result.final and self._grid.settled(entry, result)
            states["stopped early" if pruned else result.status] += 1
        return [f"{count} {state}" for state, count in sorted(states.items()) if state != "done"]

    def _why_unscored(
        self, seeds: Sequence[Sequence[Entry]], scored: Collection[int], rule: str, metric: str
    ) -> list[str]:
        """Why some seeds have finished trials and still no score."""
        histories = [
            history
            for samples in seeds
            if samples[0].seed not in scored and self._settled(samples, rule)
            for entry in samples
            if (history := self._history(entry, rule))
        ]
        if not histories:
            return []
        points = [point.target for history in histories for point in history]
        if lacking := [scores for scores in points if metric not in scores]:
            later = METRICS[metric].reads == "doubts" and "hos" in lacking[0]
            return [f"ran before dabench had {metric}" if later else "unknown: no target labels"]
        if any(self._lacks_scores(samples, rule) for samples in seeds):
            return [NOT_STORED]
        return [NO_SCORE[RULES[rule].reads]]


def _caveats(entry: Entry, rule: str, samples: int) -> Iterator[str]:
    if RULES[rule].label_free and entry.hparams.setting is Setting.DG:
        yield "chosen with target images"
    if RULES[rule].reads == "source_val" and not entry.source_validates and samples > 1:
        yield "default settings: source validation cannot rank its samples"


def _average(tasks: Sequence[Score]) -> Score | None:
    """An average needs every seed of every task, on one backbone and budget."""
    alike = len({(s.setting, s.backbone, s.steps, s.protocol) for s in tasks}) == 1
    if len(tasks) < 2 or not alike or any(s.seeds < s.seeds_planned for s in tasks):
        return None
    return mean_of(tasks, lambda score: score.task)


def mean_of(scores: Sequence[Score], name: Callable[[Score], str]) -> Score:
    """Each seed's mean over scores that have the same seeds. `name` says whose note is whose."""
    first = scores[0]
    # A count of trials holds for one score only, so it always comes with that score's name.
    shared = all(s.remarks == first.remarks and not s.unfinished for s in scores)
    each = "; ".join(f"{name(s)}: {s.note}" for s in scores if s.note)
    return replace(
        first,
        task=AVERAGE,
        data=least_official(s.data for s in scores),
        by_seed={seed: statistics.fmean(s.by_seed[seed] for s in scores) for seed in first.by_seed},
        trial_ids=tuple(trial_id for s in scores for trial_id in s.trial_ids),
        chosen={},
        steps=min(s.steps for s in scores),
        steps_taken=tuple(taken for s in scores for taken in s.steps_taken),
        transductive=any(s.transductive for s in scores),
        unfinished=(),
        remarks=first.remarks if shared else (each,),
    )
