"""Stores the trials that are made of other trials. Each takes a moment, so the driver does it."""

import hashlib
import time
from collections.abc import Iterable

from safetensors.torch import load, save

from dabench.orchestrator.execution.worker import provenance
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.composite import Parent, compose
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.label_free import SCORES
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace


def compose_missing(specs: Iterable[TrialSpec], workspace: Workspace, data: DataFolder) -> None:
    """Parents come first. One whose parent is not done is recorded as failed, until a later run."""
    for spec in specs:
        if not workspace.result(spec.id).final:
            workspace.save_spec(spec)
            parents = workspace.results(spec.parents)
            if causes := [cause for item in parents.items() if (cause := _unusable(*item))]:
                workspace.save_attempt(spec.id, Result("failed", error=causes[0]))
            else:
                _store(spec, parents, workspace, data)


def _unusable(trial_id: str, result: Result) -> str:
    if result.status != "done":
        return f"it is made of trial {trial_id}, whose status is {result.status}"
    if "probabilities" not in result.files:
        return (
            f"it is made of trial {trial_id}, which ran before dabench stored probabilities. "
            "Delete that trial's folder, and run the grid again"
        )
    return ""


def _store(
    spec: TrialSpec, results: dict[str, Result], workspace: Workspace, data: DataFolder
) -> None:
    started, hardware, roots = time.monotonic(), Hardware(), workspace.roots(spec)
    for root in roots:
        data.pull_trial(root)
    parents = [
        Parent(result.history[-1], load(workspace.file(trial_id, result, "probabilities") or b""))
        for trial_id, result in results.items()
    ]
    with hardware.configured(deterministic=True):
        evaluation, outputs = compose(spec, parents, roots, data.local)
    files = {f"{name}.safetensors": save(dict(held)) for name, held in outputs.items()}
    seconds, first = time.monotonic() - started, results[spec.parents[0]]
    moved = {result.target_moved_statistics for result in results.values()}
    done = Result(
        "done",
        steps=evaluation.step,
        history=[evaluation],
        train_seconds=seconds + sum(result.train_seconds for result in results.values()),
        wall_seconds=seconds,
        weights_sha256=hashlib.sha256(files[f"weights-{evaluation.step}.safetensors"]).hexdigest(),
        classes=first.classes,
        inputs=first.inputs,
        provenance={**first.provenance, **provenance(spec)},
        label_free_scores=list(SCORES),
        reused_steps=evaluation.step,
        target_moved_statistics=True in moved or (None if None in moved else False),
    )
    workspace.finish(spec.id, done, files)
