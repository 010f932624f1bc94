"""Finds the backbone of a finished trial again."""

from collections.abc import Iterable
from pathlib import Path

from dabench.errors import InputError
from dabench.methods.networks.backbones import CLIP, HF, find_backbone, without_hash
from dabench.methods.plugins.backbones import backbones_of, restore_backbone
from dabench.orchestrator.grid.plugins import find_plugins
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.workspace.plugin_texts import plugin_folder
from dabench.orchestrator.workspace.workspace import Workspace


def backbone_of(
    workspace: Workspace, spec: TrialSpec, paths: Iterable[str | Path]
) -> tuple[str, list[str]]:
    """The name to build it by, and warnings. A plugin that was edited gives it another name."""
    name, definition = spec.hparams.backbone, spec.backbone_definition
    if "dinov3" in name and not definition and _is_older(spec):
        return f"{name}:avg", []  # as version 1 of timm's DINOv3 was
    if not definition or name.startswith((HF, CLIP)):
        restore_backbone(name, definition, ())
        return name, []
    own = without_hash(name)
    offered = (backbone for plugin in find_plugins(paths) for backbone in backbones_of(plugin))
    if found := next((b.name for b in offered if without_hash(b.name) == own), None):
        changed = f"The backbone {own} has changed since this trial, so its predictions may differ."
        return found, [] if found == name else [changed]
    kept = plugin_folder(definition)
    copy = f" The workspace has a copy in {workspace}/{kept}."
    raise InputError(
        f"{own} was a plugin's backbone. Give its file with --plugin."
        + (copy if workspace.folder.exists(kept) else "")
    )


def _is_older(spec: TrialSpec) -> bool:
    backbone = find_backbone(spec.hparams.backbone)
    current = f"backbone {backbone.name} {backbone.version}"
    return backbone.version > 1 and current not in spec.part_versions
