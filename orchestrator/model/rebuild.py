"""Builds a trial's model again from its stored weights, and those of its parents."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load
from torch import Tensor

from dabench.errors import InputError
from dabench.fields import from_stored
from dabench.methods import Method
from dabench.methods.composite._base import list_composites
from dabench.methods.networks.encoder import Encoder
from dabench.methods.networks.lora import merge_lora
from dabench.methods.registry import find_method, methods_of, settings_class
from dabench.orchestrator.grid.plugins import find_plugins
from dabench.orchestrator.model.backbone import backbone_of
from dabench.orchestrator.model.classifier import Classifier, Composed, Sight, Single
from dabench.orchestrator.model.familiar import FEWEST_KNOWN, Familiar
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.frozen import Extractor
from dabench.orchestrator.trial.inputs import Inputs, view_of
from dabench.orchestrator.trial.pretrained import as_in_method
from dabench.orchestrator.workspace.parts import has_weights
from dabench.orchestrator.workspace.plugin_texts import plugin_folder
from dabench.orchestrator.workspace.workspace import Workspace
from dabench.setting import Setting

STOPS_ADAPTING = (
    "adapted while it was scored. This is its model after the last scored batch. It adapts no "
    "further, so its labels may differ from those that were scored."
)


class Rebuilder:
    def __init__(self, workspace: Workspace, plugins: Iterable[str | Path]) -> None:
        self._workspace, self._plugins = workspace, [*plugins]
        self._sights: dict[str, Sight] = {}
        self._familiar: dict[str, Familiar] = {}
        self.warnings: list[str] = []

    def classifier(self, spec: TrialSpec, result: Result, step: int) -> Classifier:
        with torch.random.fork_rng(devices=[]):  # leave the caller's random state as it was
            head = self._head(spec, result, step)
        inputs, sights = from_stored(Inputs, result.inputs), [*self._sights.values()]
        answers = list(result.classes), spec.loop.unknown_below
        return Classifier(sights, head, inputs, *answers, [*self._familiar.values()])

    def method_of(self, spec: TrialSpec) -> type[Method]:
        """A plugin and a built-in method may share a name. The spec says which of them trained."""
        if not spec.plugin_sha256:
            self._check_code(spec, (kind := find_method(spec.method)).version)
            return kind
        for plugin in find_plugins(self._plugins):
            if own := methods_of(plugin).get(spec.method):
                self._check_code(spec, own.version, plugin.sha256)
                return own
        kept = plugin_folder(spec.plugin_sha256)
        copy = f" The workspace has a copy in {self._workspace}/{kept}."
        raise InputError(
            f"{spec.method} was a plugin's method. Give its file with --plugin."
            + (copy if self._workspace.folder.exists(kept) else "")
        )

    def _head(self, spec: TrialSpec, result: Result, step: int) -> Single | Composed:
        workspace = self._workspace
        weights = load(workspace.file(spec.id, result, f"weights-{step}") or b"")
        if not spec.parents:
            self._note_familiar(spec, result, step, single := self._single(spec, result, weights))
            return single
        self._check_code(spec, (kind := list_composites()[spec.method]).version)
        parents = []
        for trial_id, found in workspace.results(spec.parents).items():
            check_model(workspace, trial_id, found)
            parents.append(self._head(workspace.spec(trial_id), found, found.history[-1].step))
        return Composed(kind().restored(weights), parents)

    def _note_familiar(self, spec: TrialSpec, result: Result, step: int, single: Single) -> None:
        """A trial stores the features of its last step, so new images need that step too."""
        content, last = self._workspace.file(spec.id, result, "features"), result.history[-1].step
        if content is None or len((stored := load(content))["target"]) < FEWEST_KNOWN:
            return
        if step != last:
            weights = load(self._workspace.file(spec.id, result, f"weights-{last}") or b"")
            single = self._single(spec, result, weights).eval().requires_grad_(False)
        self._familiar[spec.id] = Familiar(single.features, stored)

    def _single(self, spec: TrialSpec, result: Result, weights: dict[str, Tensor]) -> Single:
        kind, loop, inputs = self.method_of(spec), spec.loop, from_stored(Inputs, result.inputs)
        backbone, changes = backbone_of(self._workspace, spec, self._plugins)
        self.warnings += changes
        if spec.hparams.setting is Setting.TEST_TIME:
            self.warnings.append(f"{spec.method} {STOPS_ADAPTING}")
        pretrained = load(self._workspace.backbone(loop.weights)) if result.needs_backbone else {}
        settings = from_stored(settings_class(kind), spec.hparams | {"backbone": backbone})
        method = kind(settings, inputs.problem(spec, result.classes))
        try:
            method.load_state_dict(as_in_method(pretrained, method) | weights)
        except RuntimeError as error:
            raise InputError(
                f"The weights of {spec.id} do not fit {spec.method} as it is now. "
                "Use the version that trained them."
            ) from error
        merge_lora(method)

        view, name = view_of(loop, backbone, inputs.channels, "cpu"), spec.id
        if not inputs.frozen_width:
            self._sights[name] = Sight(view)
        else:
            extractor = replace(Extractor.of(spec, inputs.channels), backbone=backbone)
            if (name := extractor.folder(inputs.stored_shape)) not in self._sights:
                frozen = Encoder(backbone, inputs.channels, loop.image_size, pretrained)
                self._sights[name] = Sight(view, frozen, name)
        return Single(method, [*self._sights].index(name), len(result.classes))

    def _check_code(self, spec: TrialSpec, version: int, sha256: str = "") -> None:
        if (version, sha256) != (spec.method_version, spec.plugin_sha256):
            self.warnings.append(
                f"{spec.method} has changed since this trial, so its predictions may differ."
            )


def check_model(workspace: Workspace, trial_id: str, result: Result) -> None:
    if result.status != "done":
        raise InputError(f"Trial {trial_id} has no model: its status is {result.status}.")
    if not has_weights(result):
        raise InputError(
            f"Trial {trial_id} has its scores but no weights: either `grid delete --weights` "
            "removed them, or it came in a bundle. To get them back, run `dabench grid import` on "
            f"a workspace that has them. Or delete {workspace}/trials/{trial_id} "
            "and run its grid again."
        )
