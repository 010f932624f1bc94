"""A trial's spec: everything that decides its numbers, and nothing else."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

from dabench.datasets.suite import Protocol, Task
from dabench.hparams import hparam

ENGINE_VERSION = 1  # raise it when a change to the loop, sampler or augmentation moves the numbers

T = TypeVar("T")


@dataclass(frozen=True)
class LoopSettings:
    """The hyperparameters that the loop reads. A task's recipe overrides these defaults."""

    steps: int = hparam(2000, "optimiser steps, every stage included", ge=1, le=10**9)
    batch_size: int = hparam(64, "images a step from each domain", ge=2, le=2**16)
    eval_every: int = hparam(0, "steps between evaluations; 0 for a tenth of `steps`", ge=0)
    patience: int = hparam(
        0, "end after this many evaluations with no better source validation; 0 never does", ge=0
    )
    image_size: int = hparam(28, "side of the network's input, in pixels", ge=4, le=2048)
    augment: str = hparam("none", "augmentation of training images")
    protocol: str = hparam("default", "which images are adapted on and which are scored")
    weights: str = hparam("default", "the backbone's start: default, none, a hub name or a file")
    precision: Literal["float32", "bfloat16"] = hparam("float32", "of the forward pass")
    compile: Literal["none", "kernels", "graphs"] = hparam(
        "none", "torch.compile the backbone; `graphs` adds CUDA graphs"
    )
    deterministic: bool = hparam(False, "on a GPU, trade speed for repeatable bits")


@dataclass(frozen=True)
class TrialSpec:
    method: str
    method_version: int
    task: Task
    protocol: Protocol
    data: Mapping[str, str]  # each domain's fingerprint
    hparams: Mapping[str, Any]  # `weights` is "none" or a fingerprint, never a path
    seed: int
    engine_version: int = ENGINE_VERSION
    plugin_sha256: str = ""  # of the file that holds a user's own method

    @cached_property
    def id(self) -> str:
        content = self.to_dict()
        del content["task"]["name"]  # `rest:sketch` and its sources spelled out are one task
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()
        return base64.b32encode(digest[:10]).decode().lower()  # hex can pass for a number

    @cached_property
    def loop(self) -> LoopSettings:
        return pick(LoopSettings, self.hparams)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{field.name: getattr(self, field.name) for field in fields(self)},
            "task": dict(vars(self.task)),
            "protocol": dict(vars(self.protocol)),
        }

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        task = Task(**{**content["task"], "sources": tuple(content["task"]["sources"])})
        return cls(**{**content, "task": task, "protocol": Protocol(**content["protocol"])})


def weights_path(fingerprint: str) -> str:
    """Where a backbone's pretrained weights lie in the data folder."""
    return f"_weights/{fingerprint}/backbone.safetensors"


def pick(settings: type[T], hparams: Mapping[str, Any]) -> T:
    """A settings class, filled with those of the hyperparameters that are its own."""
    names = {field.name for field in fields(settings)}  # type: ignore[arg-type]
    return settings(**{name: value for name, value in hparams.items() if name in names})
