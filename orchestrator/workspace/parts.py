"""The parts of a workspace that grids can share. A part is kept or deleted as a whole.

trials/ID    plugins/HASH    backbones/FINGERPRINT    stages/NAME
"""

import re

from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.workspace.plugin_texts import plugin_folder
from dabench.orchestrator.workspace.workspace import TRIAL_ID, backbone_path

PART = (
    rf"trials/{TRIAL_ID}(?=/|$)|stages/{TRIAL_ID}(?=-|$)"
    r"|plugins/[0-9a-f]{16}(?=/)|backbones/[0-9a-f]{16}(?=\.safetensors$)"
)
PART_FOLDERS = "trials", "stages", "plugins", "backbones"
UNFINISHED = "unfinished"  # the half-written files that kills have left outside those parts


def part_of(file: str) -> str | None:
    """None for a file that dabench did not write."""
    return found[0] if (found := re.match(PART, file)) else None


def parts_of_grid(grid: GridRecord) -> set[str]:
    """Those that its record names. Its trials may use more."""
    return {f"trials/{trial_id}" for trial_id in grid.trials} | plugins_of_grid(grid)


def plugins_of_grid(grid: GridRecord) -> set[str]:
    return _parts(*grid.definition.get("plugins", ()))


def parts_used_by(spec: TrialSpec, stage: str) -> set[str]:
    """All that a trial may use. `stage` names the training that it shares with others, if any."""
    return plugins_of(spec) | _parts(backbone_path(spec.loop.weights), f"stages/{stage}")


def plugins_of(spec: TrialSpec) -> set[str]:
    """The plugins of its method and of its backbone, if it has any."""
    hashes = spec.plugin_sha256, spec.backbone_definition
    return _parts(*(f"{plugin_folder(sha256)}/" for sha256 in hashes))


def is_weights(name: str) -> bool:
    """Takes a key of `Result.files`, or a file's name."""
    return name.startswith("weights-")


def has_weights(result: Result) -> bool:
    return any(map(is_weights, result.files))


def _parts(*files: str) -> set[str]:
    return set(filter(None, map(part_of, files)))
