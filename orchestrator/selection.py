"""Selection rules: pure functions that pick one step of one search sample from stored history."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dabench.names import choose
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.result import Result
from dabench.setting import Setting

ORACLE = "oracle"
LEAVE_ONE_OUT = "leave_one_domain_out"
NEIGHBOURS = "neighbours"
AGREEMENT = "agreement"  # the rule behind a verdict

Reads = Literal[
    "source_val",
    "left_out_sources",
    "target_images",
    "frozen_features",
    "other_rows",
    "held_out_labels",
    "scored_labels",
]


@dataclass(frozen=True)
class Rule:
    description: str
    reads: Reads
    score: Callable[[Evaluation], float]  # higher is better; NaN never wins
    last_step_only: bool = False

    @property
    def reads_target_labels(self) -> bool:
        return self.reads in ("held_out_labels", "scored_labels")

    @property
    def label_free(self) -> bool:
        return self.reads in ("target_images", "frozen_features", "other_rows")


def _label_free(name: str, sign: int, description: str) -> Rule:
    return Rule(description, "target_images", lambda e: sign * e.label_free.get(name, math.nan))


RULES = {
    "source_val": Rule(
        "the best step on held-out source images", "source_val", lambda e: e.source_val
    ),
    "last": Rule("the last step", "source_val", lambda e: e.source_val, last_step_only=True),
    "oracle": Rule(
        "the best step by the scored labels: an upper bound, not a result",
        "scored_labels",
        lambda e: e.ranking_score,
    ),
    "domainbed_oracle": Rule(
        "the last step of the best sample by the labels of held-out target images",
        "held_out_labels",
        lambda e: e.peeks.get("held_out", math.nan),
        last_step_only=True,
    ),
    "target_val": Rule(
        "the best step on a few labelled target images, which are not scored",
        "held_out_labels",
        lambda e: e.peeks.get("few", math.nan),
    ),
    LEAVE_ONE_OUT: Rule(
        "the best step on each source in turn, left out of training",
        "left_out_sources",
        lambda e: e.peeks.get("left_out", math.nan),
    ),
    "entropy": _label_free("entropy", -1, "the most confident predictions for the target"),
    "info_max": _label_free(
        "info_max", 1, "the most confident and varied predictions for the target"
    ),
    "snd": _label_free("snd", 1, "the densest neighbourhoods among predictions for the target"),
    "dev": _label_free("dev", -1, "the lowest source error, weighted to resemble the target"),
    "bnm": _label_free("bnm", 1, "the highest nuclear norm of the predictions for the target"),
    "class_ami": _label_free(
        "class_ami", 1, "the predictions that best match the clusters of the target's features"
    ),
    NEIGHBOURS: Rule(
        "the last step of the sample whose labels agree best among similar target images",
        "frozen_features",
        lambda e: e.label_free.get(NEIGHBOURS, math.nan),
        last_step_only=True,
    ),
    AGREEMENT: Rule(
        "the last step of the sample whose labels agree best with the vote of all rows",
        "other_rows",
        lambda e: e.label_free.get(AGREEMENT, math.nan),
        last_step_only=True,
    ),
}


# Why a rule gives a finished trial no score, by what the rule reads.
NO_SCORE = {
    "source_val": "no step has a validation score",
    "left_out_sources": f"needs a grid with `selection: {LEAVE_ONE_OUT}` and two or more sources",
    "target_images": "no step has a label-free score",
    "frozen_features": "needs trials with `frozen: true`",
    "other_rows": "the task's trials share no scored image",
    "held_out_labels": "no target image with a label is held out",
    "scored_labels": "no step has a score",
}
NOT_STORED = "its trials ran before dabench stored what this rule reads"


def rule_for(asked: str, setting: Setting) -> str:
    """The rule that applies to a trial of this setting.

    Label-free rules and `leave_one_domain_out` exist because target labels are missing. A
    supervised trial validates on target labels, so it uses its validation score in their place.
    """
    replaces_labels = RULES[asked].label_free or asked == LEAVE_ONE_OUT
    return "source_val" if replaces_labels and setting is Setting.SUPERVISED else asked


def predates(result: Result, rule: str) -> bool:
    """Whether the trial finished before this label-free rule had its present form."""
    is_label_free = RULES[rule].label_free
    return result.status == "done" and is_label_free and rule not in result.label_free_scores


def lacks_scores(rule: str, result: Result) -> bool:
    """Whether the trial cannot be scored by this rule, not even by an earlier form of it."""
    return predates(result, rule) and not any(rule in e.label_free for e in result.history)


def find_rule(typed: str) -> str:
    return choose(typed, RULES, "selection rule")


@dataclass(frozen=True)
class Choice:
    sample: int
    evaluation: Evaluation  # its `target` scores leave out the held-out images that the rule read


def select(
    name: str, histories: Mapping[int, Sequence[Evaluation]], source_validates: bool = True
) -> Choice | None:
    """The rule's pick among one seed's samples. Ties go to the later step, then the lower sample.

    If source validation cannot see a method's adaptation, rules that read it pick sample 0.
    """
    rule = RULES[name]
    blind = rule.reads == "source_val" and not source_validates
    candidates = [
        (score, evaluation.step, -sample, evaluation)
        for sample, history in histories.items()
        if sample == 0 or not blind
        for evaluation in (history[-1:] if rule.last_step_only or blind else history)
        if evaluation.competes and not math.isnan(score := rule.score(evaluation))
    ]
    if not candidates:
        return None
    *_, negated_sample, best = max(candidates, key=lambda candidate: candidate[:3])
    if rule.reads == "held_out_labels" and best.target_unpeeked is not None:
        best = replace(best, target=best.target_unpeeked)
    return Choice(-negated_sample, best)


def best_evaluation(
    name: str, history: Sequence[Evaluation], source_validates: bool = True
) -> Evaluation | None:
    """The rule's pick within one trial."""
    choice = select(name, {0: history}, source_validates)
    return choice.evaluation if choice else None


def with_left_out(
    history: Sequence[Evaluation], helpers: Sequence[Sequence[Evaluation]]
) -> list[Evaluation]:
    """Adds to each evaluation the mean accuracy of the helper trials on their left-out sources."""
    curves = [{e.step: e.target.get("accuracy", math.nan) for e in own} for own in helpers]

    def mean(step: int) -> float:
        return math.fsum(curve.get(step, math.nan) for curve in curves) / len(curves)

    return [replace(e, peeks={**e.peeks, "left_out": mean(e.step)}) for e in history]


def steps_to_keep(name: str, history: Sequence[Evaluation], source_validates: bool) -> list[int]:
    """The steps so far whose weights the rule may want."""
    if name == LEAVE_ONE_OUT:  # other trials decide, so any step may win
        return [evaluation.step for evaluation in history if evaluation.competes]
    choice = best_evaluation(name, history, source_validates)
    return [choice.step] if choice else []


def stalled(history: Sequence[Evaluation]) -> int:
    """How many competing evaluations have passed without a better source validation."""
    scores = [evaluation.source_val for evaluation in history if evaluation.competes]
    return len(scores) - 1 - scores.index(max(scores)) if scores else 0
