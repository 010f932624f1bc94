"""A trial's result. Leaderboards and MLflow runs are made from these and the grid's record."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from dabench.fields import from_stored
from dabench.orchestrator.records.checksum import dump_with_checksum, load_checked
from dabench.orchestrator.records.evaluation import Evaluation

Status = Literal["done", "diverged", "failed", "stopped", "running", "pending"]

# The first release computed these as this one does. Its `dev` did not check the weights.
FIRST_LABEL_FREE_SCORES = "entropy", "info_max", "snd"
HEARTBEAT_SECONDS = 5  # a running trial writes its record at least this often
SILENCE_SECONDS = 60  # a running trial that has written nothing for this long counts as stopped


@dataclass(frozen=True)
class Result:
    """How far a trial has come, and what it found."""

    status: Status = "pending"
    steps: int = 0
    history: Sequence[Evaluation] = ()
    error: str = ""
    traceback: str = ""
    train_seconds: float = 0.0
    wall_seconds: float = 0.0
    starts: Sequence[int] = ()  # the step that each attempt carried on from
    weights_sha256: str = ""
    classes: Sequence[str] = ()  # the names of the predicted labels
    inputs: Mapping[str, Any] = field(default_factory=dict)  # as `trial.inputs.Inputs` has them
    files: Mapping[str, str] = field(default_factory=dict)  # as `Training.outputs` names them
    provenance: Mapping[str, str] = field(default_factory=dict)
    label_free_scores: Sequence[str] = FIRST_LABEL_FREE_SCORES  # the names that `history` holds
    source_stage: str = ""  # the name of the training that it shares with other trials, if any
    reused_steps: int = 0  # how many of its steps another trial had already trained
    needs_backbone: bool = False  # its weights lack frozen ones, which `Workspace.backbone` has
    # Whether target images moved the batch-norm statistics that score the target. None: not known.
    target_moved_statistics: bool | None = None
    pruned: bool = False  # a search stopped the trial early, and will not resume it
    updated: float = field(default_factory=time.time)

    @property
    def final(self) -> bool:
        return self.status in ("done", "diverged")

    def to_json(self) -> bytes:
        return dump_with_checksum(self)

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        fields = load_checked(content)
        if fields["status"] not in get_args(Status):
            raise ValueError("The record has an unknown status.")
        history = [from_stored(Evaluation, point) for point in fields["history"]]
        return from_stored(cls, fields | {"history": history})
