"""Loads the step of a trial that a selection rule chooses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dabench.errors import InputError
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.classifier import Classifier
from dabench.orchestrator.model.rebuild import Rebuilder, check_model
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.selection import (
    AGREEMENT,
    LEAVE_ONE_OUT,
    NO_SCORE,
    NOT_STORED,
    RULES,
    best_evaluation,
    find_rule,
    lacks_scores,
    rule_for,
    with_left_out,
)
from dabench.orchestrator.verdict.recommendation import temperature_of
from dabench.orchestrator.workspace.late_scores import with_late_scores
from dabench.orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    spec: TrialSpec
    selection: str
    step: int
    grids: list[str]  # those that hold the trial
    warnings: list[str]

    def __str__(self) -> str:
        spec = self.spec
        return f"{spec.method} on {spec.task} at step {self.step}, chosen by {self.selection}"


def load_trained(
    workspace: Workspace,
    prefix: str,
    selection: str | None = None,
    plugins: Iterable[str | Path] = (),
) -> Trained:
    """Without `selection`, by the rule of the grid that the trial belongs to."""
    trial_id = workspace.find_trial(prefix)
    result = with_late_scores(workspace, workspace.results([trial_id]))[trial_id]
    check_model(workspace, trial_id, result)
    spec = workspace.spec(trial_id)
    grids = [grid for grid in workspace.grids() if trial_id in grid.trials]
    rule = find_rule(selection) if selection else _rule_of(grids)
    rebuilder = Rebuilder(workspace, plugins)
    validates = bool(spec.parents) or rebuilder.method_of(spec).source_validates
    step = _chosen_step(workspace, spec, result, grids, rule, validates)
    if f"weights-{step}" not in result.files:
        kept = sorted(int(name.split("-")[1]) for name in result.files if "weights-" in name)
        raise InputError(
            f"{rule} chooses step {step} of trial {trial_id}, which kept only the weights of step "
            f"{', '.join(map(str, kept))}. Use --selection source_val or last; or add "
            f"`keep: [{rule}]` to the grid, delete {workspace}/trials/{trial_id} and run it again."
        )
    classifier = rebuilder.classifier(spec, result, step)
    if step == result.history[-1].step:  # only its probabilities are stored
        classifier.temperature = _temperature(workspace, trial_id, grids)
    warnings = [*dict.fromkeys(rebuilder.warnings)]
    return Trained(classifier, spec, rule, step, [grid.name for grid in grids], warnings)


def _temperature(workspace: Workspace, trial_id: str, grids: Sequence[GridRecord]) -> float | None:
    """By the grid that has the most of the user's labels."""
    grid = max(grids, key=lambda grid: len(grid.labels), default=None)
    if grid is None or not grid.labels:
        return None
    return temperature_of(Tables.load(workspace, grid.name), trial_id)


def _rule_of(grids: Sequence[GridRecord]) -> str:
    rules = sorted({grid.selection for grid in grids})
    if len(rules) > 1:
        raise InputError(
            f"This trial's grids select by {' and '.join(rules)}. Say which with --selection."
        )
    return rules[0] if rules else "source_val"


def _chosen_step(
    workspace: Workspace,
    spec: TrialSpec,
    result: Result,
    grids: Sequence[GridRecord],
    rule: str,
    validates: bool,
) -> int:
    entries = [entry for grid in grids for entry in grid.entries]
    rule, history = rule_for(rule, spec.hparams.setting), result.history
    if rule == AGREEMENT:  # it compares trials, each at its last step
        return history[-1].step
    if rule == LEAVE_ONE_OUT:
        others = workspace.results(e.trial_id for e in entries if e.stands_in_for == spec.id)
        if others and all(other.status == "done" for other in others.values()):
            history = with_left_out(history, [other.history for other in others.values()])
    choice = best_evaluation(rule, history, validates)
    if choice is None:
        cause = NOT_STORED if lacks_scores(rule, result) else NO_SCORE[RULES[rule].reads]
        raise InputError(f"{rule} chooses no step of {spec.id}: {cause}.")
    return choice.step
