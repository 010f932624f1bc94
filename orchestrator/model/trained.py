"""Loads the step of a trial that a selection rule chooses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load
from torch import nn

from dabench.errors import InputError
from dabench.fields import from_stored
from dabench.methods import Method
from dabench.methods.networks.encoder import Encoder
from dabench.methods.registry import find_method, methods_of, settings_class
from dabench.orchestrator.grid.keys import shadowed_keys
from dabench.orchestrator.grid.plugins import find_plugins
from dabench.orchestrator.model.backbone import backbone_of
from dabench.orchestrator.model.classifier import Classifier
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.hparams import Hparams
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.selection import (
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
from dabench.orchestrator.trial.frozen import Extractor
from dabench.orchestrator.trial.inputs import Inputs, view_of
from dabench.orchestrator.trial.pretrained import as_in_method
from dabench.orchestrator.workspace.late_scores import with_late_scores
from dabench.orchestrator.workspace.parts import has_weights
from dabench.orchestrator.workspace.plugin_texts import plugin_folder
from dabench.orchestrator.workspace.workspace import Workspace
from dabench.setting import Setting

STOPS_ADAPTING = (
    "adapted while it was scored. This is its model after the last scored batch. It adapts no "
    "further, so its labels may differ from those that were scored."
)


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
    if result.status != "done":
        raise InputError(f"Trial {trial_id} has no model: its status is {result.status}.")
    if not has_weights(result):
        raise InputError(
            f"Trial {trial_id} has its scores but no weights: either `grid delete --weights` "
            "removed them, or it came in a bundle. To get them back, run `dabench grid import` on "
            f"a workspace that has them. Or delete {workspace}/trials/{trial_id} "
            "and run its grid again."
        )
    spec = workspace.spec(trial_id)
    grids = [grid for grid in workspace.grids() if trial_id in grid.trials]
    rule = find_rule(selection) if selection else _rule_of(grids)
    kind, warnings = _method_of(workspace, spec, plugins := [*plugins])
    spec = replace(spec, hparams=Hparams(spec.hparams, shadowed_keys(kind)))
    step = _chosen_step(workspace, spec, result, grids, rule, kind.source_validates)

    weights = workspace.file(trial_id, result, f"weights-{step}")
    if weights is None:
        kept = sorted(int(name.split("-")[1]) for name in result.files if "weights-" in name)
        raise InputError(
            f"{rule} chooses step {step} of trial {trial_id}, which kept only the weights of step "
            f"{', '.join(map(str, kept))}. Use --selection source_val or last; or add "
            f"`keep: [{rule}]` to the grid, delete {workspace}/trials/{trial_id} and run it again."
        )
    backbone, changes = backbone_of(workspace, spec, plugins)
    classifier = _rebuild(workspace, kind, backbone, spec, result, weights)
    warnings += changes
    if spec.hparams.setting is Setting.TEST_TIME:
        warnings.append(f"{spec.method} {STOPS_ADAPTING}")
    return Trained(classifier, spec, rule, step, [grid.name for grid in grids], warnings)


def _rule_of(grids: Sequence[GridRecord]) -> str:
    rules = sorted({grid.selection for grid in grids})
    if len(rules) > 1:
        raise InputError(
            f"This trial's grids select by {' and '.join(rules)}. Say which with --selection."
        )
    return rules[0] if rules else "source_val"


def _method_of(
    workspace: Workspace, spec: TrialSpec, paths: Iterable[str | Path]
) -> tuple[type[Method], list[str]]:
    """A plugin and a built-in method may share a name. The spec says which of them trained."""
    if spec.plugin_sha256:
        plugin = next((p for p in find_plugins(paths) if spec.method in methods_of(p)), None)
        if plugin is None:
            kept = plugin_folder(spec.plugin_sha256)
            copy = f" The workspace has a copy in {workspace}/{kept}."
            raise InputError(
                f"{spec.method} was a plugin's method. Give its file with --plugin."
                + (copy if workspace.folder.exists(kept) else "")
            )
        kind, sha256 = methods_of(plugin)[spec.method], plugin.sha256
    else:
        kind, sha256 = find_method(spec.method), ""
    if (kind.version, sha256) == (spec.method_version, spec.plugin_sha256):
        return kind, []
    return kind, [f"{spec.method} has changed since this trial, so its predictions may differ."]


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
    if rule == LEAVE_ONE_OUT:
        others = workspace.results(e.trial_id for e in entries if e.stands_in_for == spec.id)
        if others and all(other.status == "done" for other in others.values()):
            history = with_left_out(history, [other.history for other in others.values()])
    choice = best_evaluation(rule, history, validates)
    if choice is None:
        cause = NOT_STORED if lacks_scores(rule, result) else NO_SCORE[RULES[rule].reads]
        raise InputError(f"{rule} chooses no step of {spec.id}: {cause}.")
    return choice.step


def _rebuild(
    workspace: Workspace,
    kind: type[Method],
    backbone: str,
    spec: TrialSpec,
    result: Result,
    weights: bytes,
) -> Classifier:
    inputs = from_stored(Inputs, result.inputs)
    problem = inputs.problem(len(result.classes), spec.loop)
    loop, own = spec.loop, load(weights)
    pretrained = load(workspace.backbone(loop.weights)) if result.needs_backbone else {}
    frozen: nn.Module = nn.Identity()
    folder = ""
    with torch.random.fork_rng(devices=[]):  # leave the caller's random state as it was
        method = kind(
            from_stored(settings_class(kind), spec.hparams | {"backbone": backbone}), problem
        )
        if inputs.frozen_width:
            frozen = Encoder(backbone, inputs.channels, loop.image_size, pretrained)
            extractor = replace(Extractor.of(spec, inputs.channels), backbone=backbone)
            folder = extractor.folder(inputs.stored_shape)
    try:
        method.load_state_dict(as_in_method(pretrained, method) | own)
    except RuntimeError as error:
        raise InputError(
            f"The weights of {spec.id} do not fit {spec.method} as it is now. "
            "Use the version that trained them."
        ) from error
    view = view_of(spec, inputs.channels, "cpu")
    return Classifier(
        method, inputs, list(result.classes), view, frozen, loop.unknown_below, folder
    )
