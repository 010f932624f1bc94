"""The records in a workspace. Leaderboards and MLflow runs are made from these alone."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from dabench.orchestrator.trial.history import Evaluation

Status = Literal["done", "diverged", "failed", "stopped", "running", "pending"]

HEARTBEAT_SECONDS = 5  # a running trial writes its record at least this often
SILENCE_SECONDS = 60  # and counts as stopped once it has not for this long
ORIGINS = ("official", "modified", "stand_in", "user")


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
    pruned: bool = False  # `stopped` for good by a search's early stopping
    updated: float = field(default_factory=time.time)

    @property
    def final(self) -> bool:
        return self.status in ("done", "diverged")

    def to_json(self) -> bytes:
        return json.dumps(self, default=vars).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        fields = json.loads(content)
        if fields["status"] == "running" and time.time() - fields["updated"] > SILENCE_SECONDS:
            fields["status"] = "stopped"
        return cls(**fields | {"history": [Evaluation(**point) for point in fields["history"]]})


@dataclass(frozen=True)
class Entry:
    """A trial's place in a grid."""

    trial_id: str
    suite: str
    task: str
    method: str
    variant: str
    seed: int
    sample: int
    hparams: Mapping[str, Any]
    data: str  # one of ORIGINS
    data_fingerprint: str
    metrics: Sequence[str]
    transductive: bool  # it adapts on the images that are scored
    source_validates: bool
    work: float  # a rough cost, in proportion to its time
    stands_in_for: str = ""  # the trial that `leave_one_domain_out` judges by this one: no row

    @property
    def label(self) -> str:
        variant = f" ({self.variant})" if self.variant else ""
        sample = f", sample {self.sample}" if self.sample else ""
        return f"{self.method}{variant} on {self.suite}/{self.task}, seed {self.seed}{sample}"


@dataclass(frozen=True)
class GridRecord:
    name: str
    selection: str
    entries: Sequence[Entry]
    early_stopping: bool = False

    def settled(self, entry: Entry, result: Result) -> bool:
        """Whether this grid waits for no more of it. Only a search that prunes accepts a stump."""
        return result.final or (result.pruned and self.early_stopping and entry.sample > 0)

    @property
    def trials(self) -> dict[str, Entry]:
        """Each trial once, by id. Two rows that come to the same settings share their trials."""
        trials: dict[str, Entry] = {}
        for entry in sorted(self.entries, key=lambda entry: bool(entry.stands_in_for)):
            trials.setdefault(entry.trial_id, entry)
        return trials

    def to_json(self) -> bytes:
        return json.dumps(self, default=vars).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        fields = json.loads(content)
        return cls(**fields | {"entries": [Entry(**entry) for entry in fields["entries"]]})


def least_official(origins: Iterable[str]) -> str:
    return max(origins, key=ORIGINS.index)
