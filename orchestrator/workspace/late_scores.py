"""Scores finished trials under the label-free rules that were added after they ran."""

from collections.abc import Mapping
from dataclasses import replace

from dabench.orchestrator.records.result import Result
from dabench.orchestrator.selection import AGREEMENT, RULES
from dabench.orchestrator.workspace.workspace import Workspace


def with_late_scores(workspace: Workspace, results: Mapping[str, Result]) -> dict[str, Result]:
    """A trial that stored no `probed` file stays as it is, and its leaderboard cell says why."""
    names = {name for name, rule in RULES.items() if rule.label_free} - {AGREEMENT}
    completed = dict(results)
    for trial_id, result in results.items():
        missing = names.difference(result.label_free_scores)
        if missing and (content := workspace.file(trial_id, result, "probed")):
            completed[trial_id] = _scored(result, sorted(missing), content)
    return completed


def _scored(result: Result, names: list[str], content: bytes) -> Result:
    from safetensors.torch import load  # late, because most leaderboards need no PyTorch

    from dabench.orchestrator.trial.label_free import scores
    from dabench.orchestrator.trial.probed import unstack

    history = [
        replace(evaluation, label_free={**evaluation.label_free, **scores(probed, names)})
        for evaluation, probed in zip(result.history, unstack(load(content)), strict=True)
    ]
    return replace(result, history=history, label_free_scores=[*result.label_free_scores, *names])
