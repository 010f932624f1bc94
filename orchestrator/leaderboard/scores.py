"""A leaderboard's rows, as pure functions of a grid and its results."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from dabench.orchestrator.selection import RULES, best_evaluation, select
from dabench.orchestrator.trial.history import Evaluation
from dabench.orchestrator.workspace.records import Entry, GridRecord, Result, least_official

AVERAGE = "average"

T = TypeVar("T")


@dataclass(frozen=True)
class Score:
    """One method on one task, under one rule and metric."""

    suite: str
    task: str
    method: str
    variant: str
    setting: str
    backbone: str
    data: str
    selection: str
    metric: str
    by_seed: Mapping[int, float]  # of the seeds that have a score
    seeds_planned: int
    samples: int
    trial_ids: tuple[str, ...]  # those that the rule chose
    chosen: Mapping[int, tuple[str, int]]  # each seed's trial and step; none for an average
    steps: int
    protocol: str
    transductive: bool
    note: str  # why seeds or samples are missing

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
    choices = {rule: best_evaluation(rule, history, entry.source_validates) for rule in RULES}
    return {rule: choice for rule, choice in choices.items() if choice}


def score_grid(grid: GridRecord, results: Mapping[str, Result]) -> list[Score]:
    cells = grouped(grid.entries, lambda e: (e.suite, e.task, e.method, e.variant))
    scores = [s for entries in cells for rule in RULES for s in _score_cell(entries, results, rule)]
    rows = grouped(scores, lambda s: (s.suite, s.method, s.variant, s.selection, s.metric))
    return scores + [average for row in rows if (average := _average(row))]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _score_cell(
    entries: Sequence[Entry], results: Mapping[str, Result], rule: str
) -> Iterator[Score]:
    first, seeds = entries[0], grouped(entries, lambda e: e.seed)
    chosen = {
        samples[0].seed: choice for samples in seeds if (choice := _choose(samples, results, rule))
    }
    states = Counter(results[entry.trial_id].status for entry in entries)
    note = ", ".join(
        f"{count} {state}" for state, count in sorted(states.items()) if state != "done"
    )
    for metric in first.metrics:
        scored = {seed: pick for seed, pick in chosen.items() if metric in pick[1].target}
        unexplained = len(scored) < len(seeds) and not note
        yield Score(
            suite=first.suite,
            task=first.task,
            method=first.method,
            variant=first.variant,
            setting=first.hparams["setting"],
            backbone=first.hparams["backbone"],
            data=first.data,
            selection=rule,
            metric=metric,
            by_seed={seed: evaluation.target[metric] for seed, (_, evaluation) in scored.items()},
            seeds_planned=len(seeds),
            samples=len(seeds[0]),
            trial_ids=tuple(trial_id for trial_id, _ in chosen.values()),
            chosen={seed: (trial_id, pick.step) for seed, (trial_id, pick) in chosen.items()},
            steps=first.hparams["steps"],
            protocol=first.hparams["protocol"],
            transductive=first.transductive,
            note=_why_unscored(results[first.trial_id], metric) if unexplained else note,
        )


def _choose(
    samples: Sequence[Entry], results: Mapping[str, Result], rule: str
) -> tuple[str, Evaluation] | None:
    """One seed's trial and step. There is none while a sample that might win is still to come."""
    found = {entry.sample: results[entry.trial_id] for entry in samples}
    if not all(result.final for result in found.values()):
        return None
    histories = {sample: r.history for sample, r in found.items() if r.status == "done"}
    choice = select(rule, histories, samples[0].source_validates)
    ids = {entry.sample: entry.trial_id for entry in samples}
    return (ids[choice.sample], choice.evaluation) if choice else None


def _why_unscored(result: Result, metric: str) -> str:
    labelled = any(metric in evaluation.target for evaluation in result.history)
    return "no step has a validation score" if labelled else "unknown: no target labels"


def _average(tasks: Sequence[Score]) -> Score | None:
    """Over tasks for each seed. It needs every seed of every task, on one backbone and budget."""
    alike = len({(s.setting, s.backbone, s.steps, s.protocol) for s in tasks}) == 1
    if len(tasks) < 2 or not alike or any(s.seeds < s.seeds_planned for s in tasks):
        return None
    return replace(
        tasks[0],
        task=AVERAGE,
        data=least_official(s.data for s in tasks),
        by_seed={
            seed: statistics.fmean(s.by_seed[seed] for s in tasks) for seed in tasks[0].by_seed
        },
        trial_ids=tuple(trial_id for s in tasks for trial_id in s.trial_ids),
        chosen={},
        transductive=any(s.transductive for s in tasks),
        note="; ".join(f"{s.task}: {s.note}" for s in tasks if s.note),
    )
