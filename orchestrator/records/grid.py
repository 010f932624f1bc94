"""A grid as the workspace stores it: which trials it holds, and where each belongs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self, get_origin, get_type_hints

from dabench.fields import from_stored
from dabench.metrics import METRICS
from dabench.orchestrator.records.checksum import dump_with_checksum, load_checked
from dabench.orchestrator.records.hparams import Hparams
from dabench.orchestrator.records.result import Result
from dabench.setting import is_source_only

ORIGINS = ("official", "modified", "stand_in", "user")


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
    hparams: Hparams
    data: str  # one of ORIGINS
    data_fingerprint: str
    metrics: Sequence[str]
    transductive: bool  # the method adapts on the images that are scored
    source_validates: bool
    work: float  # a rough cost, in proportion to the trial's training time
    # The rule `leave_one_domain_out` adds helper trials, which get no row on the leaderboard.
    # In a helper trial, this is the id of the trial whose step it helps to choose.
    stands_in_for: str = ""
    fold_of: str = ""  # in a helper that leaves out some of the user's labels: the trial it scores
    weights_name: str = ""  # where the pretrained weights came from; old grids did not record it
    row_keys: Mapping[str, str] = field(default_factory=dict)  # what `variant` spells, by key
    swept: Sequence[str] = ()  # those of them that a sweep gave, which end the row's label
    row_label: str = ""  # what tables show in place of the method and variant
    given: Mapping[str, Any] = field(default_factory=dict)  # keys that were typed or searched
    title: str = ""  # the method's name as papers print it; old grids did not record it
    recipe: str = ""  # the name of the defaults that it shares with the task's other rows
    tuned_on: Sequence[str] = ()  # the labels of this task's target that its defaults saw
    added: bool = False  # the plan added this row, as another row's matched baseline
    trains: bool = True  # on the sources; zero-shot does not
    parents: Sequence[str] = ()  # the trials that it is made of, if it did not train
    space: Mapping[str, str] = field(default_factory=dict)  # in sample 0: each searched key's range

    def __post_init__(self) -> None:
        if not isinstance(self.hparams, Hparams):
            object.__setattr__(self, "hparams", Hparams(self.hparams))

    @property
    def is_helper(self) -> bool:
        return bool(self.stands_in_for or self.fold_of)

    @property
    def is_source_only(self) -> bool:
        return is_source_only(self.method, self.hparams.setting)

    @property
    def is_open_set(self) -> bool:
        return "hos" in self.metrics

    @property
    def settings(self) -> dict[str, Any]:
        """Unlike `hparams`, this has weights by their name, and every key that was given."""
        return {**self.hparams, **self.given}

    @property
    def own_keys(self) -> dict[str, Any]:
        """The keys that its variant names."""
        settings = self.settings
        return {name: settings[name] for name in self.row_keys if name in settings}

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
    # What was asked for, as `grid/stored.py` writes it. The first release did not record this.
    definition: Mapping[str, Any] = field(default_factory=dict)
    labels: Sequence[tuple[int, str]] = ()  # the user's own: rows of the target, and their classes
    target_images: int = 0  # with such labels: how many rows the target has

    def settled(self, entry: Entry, result: Result) -> bool:
        """Whether the trial needs no more training for this grid.

        A trial that was stopped early is enough only for a grid that itself stops samples early.
        """
        return result.final or (result.pruned and self.early_stopping and entry.sample > 0)

    @property
    def trials(self) -> dict[str, Entry]:
        """Each trial once, by id. Two rows with equal settings share their trials."""
        trials: dict[str, Entry] = {}
        for entry in sorted(self.entries, key=lambda entry: entry.is_helper):
            trials.setdefault(entry.trial_id, entry)
        return trials

    def to_json(self) -> bytes:
        return dump_with_checksum(self)

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        fields = load_checked(content)
        entries = [from_stored(Entry, with_row_keys(entry)) for entry in fields["entries"]]
        grid = from_stored(cls, fields | {"entries": entries})
        if not entries or not all(map(_is_well_typed, [grid, *entries])):
            raise ValueError("The grid has no trial, or holds a value of the wrong type.")
        if not all(entry.metrics and METRICS.keys() >= {*entry.metrics} for entry in entries):
            raise ValueError("A trial has no metric, or an unknown one.")
        return grid


def spelled(keys: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={keys[key]}" for key in sorted(keys))


def with_keys(name: str, keys: Mapping[str, Any]) -> str:
    return f"{name} ({spelled(keys)})" if keys else name


def with_row_keys(stored: dict[str, Any]) -> dict[str, Any]:
    """Older records have a row's keys only as `spelled` wrote them."""
    if "row_keys" in stored:
        return stored
    pattern = r"(\w+)=(.*?)(?=, \w+=|$)"
    keys = dict(re.findall(pattern, stored["variant"]))
    ending = dict(re.findall(pattern, stored.get("row_label", "").removesuffix(")")))
    swept = [*ending] if ending.items() <= keys.items() else []
    return stored | {"row_keys": keys, "swept": swept}


def _is_well_typed(record: Any) -> bool:
    kinds = _kinds(record.__class__)
    return all(isinstance(getattr(record, name), kind) for name, kind in kinds)


@cache
def _kinds(record: Any) -> list[tuple[str, Any]]:
    """Each field's type, as JSON gives it or as its default has it."""
    as_json: dict[Any, Any] = {float: (int, float), Sequence: (list, tuple)}
    kinds = {name: get_origin(hint) or hint for name, hint in get_type_hints(record).items()}
    return [(name, as_json.get(kind, kind)) for name, kind in kinds.items()]


def least_official(origins: Iterable[str]) -> str:
    return max(origins, key=ORIGINS.index)
