"""Selection rules: pure functions that pick one step of one search sample from stored history."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dabench.names import choose
from dabench.orchestrator.trial.history import Evaluation


@dataclass(frozen=True)
class Rule:
    description: str
    score: Callable[[Evaluation], float]  # higher is better; NaN never wins
    last_step_only: bool = False
    reads_target_labels: bool = False


RULES = {
    "source_val": Rule("the best step on held-out source images", lambda e: e.source_val),
    "last": Rule("the last step", lambda e: e.source_val, last_step_only=True),
    "oracle": Rule(
        "the best step by the scored labels: an upper bound, not a result",
        lambda e: e.target.get("accuracy", math.nan),
        reads_target_labels=True,
    ),
}


def find_rule(typed: str) -> str:
    return choose(typed, RULES, "selection rule")


@dataclass(frozen=True)
class Choice:
    sample: int
    evaluation: Evaluation


def select(
    name: str, histories: Mapping[int, Sequence[Evaluation]], source_validates: bool = True
) -> Choice | None:
    """The rule's pick among one seed's samples. Ties go to the later step, then the lower sample.

    Where source validation cannot see a method's adaptation, it has no say: sample 0 stands.
    """
    rule = RULES[name]
    blind = not (source_validates or rule.reads_target_labels)
    candidates = [
        Choice(sample, evaluation)
        for sample, history in histories.items()
        if sample == 0 or not blind
        for evaluation in (history[-1:] if rule.last_step_only or blind else history)
        if evaluation.competes and not math.isnan(rule.score(evaluation))
    ]
    return max(
        candidates,
        key=lambda c: (rule.score(c.evaluation), c.evaluation.step, -c.sample),
        default=None,
    )


def best_evaluation(
    name: str, history: Sequence[Evaluation], source_validates: bool = True
) -> Evaluation | None:
    """The rule's pick within one trial."""
    choice = select(name, {0: history}, source_validates)
    return choice.evaluation if choice else None
