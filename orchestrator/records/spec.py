"""A trial's spec: everything that decides its numbers, and nothing else."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from dabench.datasets.suite import Protocol, Task
from dabench.fields import added_field, from_stored, without_old_values
from dabench.orchestrator.records.hparams import Hparams, LoopSettings

# Raising this retrains every trial. docs/maintaining.md says which version to raise for what.
ENGINE_VERSION = 1

Labels = tuple[tuple[int, str], ...]  # rows of the target domain, each with its class


@dataclass(frozen=True)
class TrialSpec:
    method: str
    method_version: int
    task: Task
    protocol: Protocol
    data: Mapping[str, str]  # each domain's fingerprint
    hparams: Hparams  # `weights` is "none" or a fingerprint, never a path
    seed: int
    engine_version: int = ENGINE_VERSION
    plugin_sha256: str = ""  # of the files that hold a user's own method
    # The parts that it uses whose version is above 1, such as "backbone lenet 2".
    part_versions: tuple[str, ...] = added_field(before=())
    # A transformers backbone's configuration, or the hash of the plugin that defines the backbone.
    backbone_definition: str = added_field(before="")
    parents: tuple[str, ...] = added_field(before=())  # the trials that a composite is made of
    # With `text_head`, the readable name of each stored class.
    class_names: Mapping[str, str] | None = added_field(before=None)
    labels: Labels = added_field(before=())  # the user's own, for the setting `semi`
    copies: tuple[str, ...] = added_field(before=())  # target images that a source holds too

    def __post_init__(self) -> None:
        if not isinstance(self.hparams, Hparams):
            object.__setattr__(self, "hparams", Hparams(self.hparams))

    @cached_property
    def id(self) -> str:
        content = self.to_dict()
        del content["task"]["name"]  # `rest:sketch` and its sources spelled out are one task
        return name_by_content(content)

    @property
    def loop(self) -> LoopSettings:
        return self.hparams.loop

    @property
    def code(self) -> tuple[object, ...]:
        """The versions of all the code that the trial runs."""
        return self.engine_version, self.method_version, self.plugin_sha256, self.part_versions

    def names_of(self, classes: Iterable[str]) -> list[str]:
        return [(self.class_names or {}).get(name, name) for name in classes]

    def to_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return without_old_values(type(self), values) | {
            "task": without_old_values(type(self.task), vars(self.task)),
            "protocol": without_old_values(type(self.protocol), vars(self.protocol)),
        }

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        task = content["task"] | {"sources": tuple(content["task"]["sources"])}
        nested = {
            "task": from_stored(Task, task),
            "protocol": from_stored(Protocol, content["protocol"]),
            "part_versions": tuple(content.get("part_versions", ())),
            "parents": tuple(content.get("parents", ())),
            "labels": tuple(map(tuple, content.get("labels", ()))),
            "copies": tuple(content.get("copies", ())),
        }
        return from_stored(cls, {**content, **nested})


def name_by_content(content: Mapping[str, Any]) -> str:
    """In base 32, because a spreadsheet can take a hexadecimal name for a number."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()
    return base64.b32encode(digest[:10]).decode().lower()


def weights_fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def weights_path(fingerprint: str) -> str:
    """Where a backbone's pretrained weights lie in the data folder."""
    return f"_weights/{fingerprint}/backbone.safetensors"
