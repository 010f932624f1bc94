"""The trial and step that a selection rule chooses for each row and seed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dabench.errors import InputError
from dabench.orchestrator.leaderboard.scores import Score
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.selection import RULES, rule_for


@dataclass(frozen=True)
class Winner:
    trial_id: str
    task: str
    method: str
    variant: str
    seed: int
    sample: int
    step: int
    selection: str  # the rule that was used, which in a supervised row may not be the one asked for
    rule_score: float | None  # the score that the rule compares; higher is better
    accuracy: float | None  # the target's score in `metric`, if it has labels
    metric: str  # the one that ranks the task: accuracy, class_accuracy or hos
    recommended: bool = False  # the verdict's model for this task

    @property
    def name(self) -> str:
        return f"{self.method} ({self.variant})" if self.variant else self.method


def find_winners(tables: Tables, selection: str | None = None) -> list[Winner]:
    scores = [s.score for s in tables.standings(selection) if s.is_ranking_metric]
    if found := list(_winners(tables, scores)):
        return found
    raise InputError(f"{scores[0].selection} chooses no trial: {scores[0].note}.")


def _winners(tables: Tables, scores: Iterable[Score]) -> Iterator[Winner]:
    entries = {(e.trial_id, e.variant): e for e in tables.grid.entries}
    for score in scores:
        for seed, (trial_id, step) in score.chosen.items():
            entry = entries[trial_id, score.variant]
            rule = rule_for(score.selection, entry.hparams.setting)
            history = tables.results_under(rule)[trial_id].history
            [evaluation] = (e for e in history if e.step == step)
            chosen_by = RULES[rule].score(evaluation)
            yield Winner(
                trial_id,
                f"{score.suite}/{score.task}",
                score.method,
                score.variant,
                seed,
                entry.sample,
                step,
                rule,
                rule_score=None if math.isnan(chosen_by) else chosen_by,
                accuracy=score.by_seed.get(seed),
                metric=score.metric,
            )
