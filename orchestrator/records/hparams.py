"""A trial's hyperparameters: its method's settings and the loop's."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

from dabench.common_keys import PROMPT, OnlineSettings, SemiSettings
from dabench.fields import from_stored
from dabench.hparams import Role, hparam
from dabench.setting import Setting


@dataclass(frozen=True)
class LoopSettings:
    """The hyperparameters that the loop reads. A task's recipe overrides these defaults."""

    steps: int = hparam(
        2000,
        "optimiser steps, every stage included",
        role=Role.GAIN | Role.BUDGET | Role.UNSEARCHED | Role.BEYOND_SOURCE_STAGE,
        ge=1,
        le=10**9,
    )
    batch_size: int = hparam(
        64, "images per step from each domain", role=Role.GAIN | Role.BUDGET, ge=2, le=2**16
    )
    eval_every: int = hparam(
        0, "steps between evaluations; 0 for a tenth of `steps`", role=Role.UNSEARCHED, ge=0
    )
    patience: int = hparam(
        0,
        "end after this many evaluations with no better source validation; 0 never does",
        role=Role.BUDGET | Role.UNSEARCHED | Role.BEYOND_SOURCE_STAGE,
        ge=0,
    )
    image_size: int = hparam(
        28,
        "side of the network's input, in pixels",
        role=Role.GAIN | Role.BUDGET | Role.UNSEARCHED | Role.COST,
        ge=4,
        le=2048,
    )
    augment: str = hparam("none", "augmentation of training images", role=Role.GAIN | Role.COST)
    protocol: str = hparam(
        "default",
        "which images are adapted on and which are scored",
        role=Role.RIVALS | Role.UNSEARCHED,
    )
    weights: str = hparam(
        "default",
        "the backbone's start: default, none, a hub name or a file",
        role=Role.RIVALS | Role.UNSEARCHED,
    )
    precision: Literal["float32", "bfloat16"] = hparam(
        "float32", "of the forward pass", role=Role.UNSEARCHED | Role.COST
    )
    compile: Literal["none", "kernels", "graphs"] = hparam(
        "none",
        "torch.compile the backbone; `graphs` adds CUDA graphs",
        role=Role.UNSHARED | Role.UNSEARCHED,
    )
    deterministic: bool = hparam(
        False, "on a GPU, trade speed for repeatable bits", role=Role.UNSHARED | Role.UNSEARCHED
    )
    unknown_below: float = hparam(
        0.0,
        "answer `unknown` below this probability; 0.8 in an open set",
        before=0.0,
        role=Role.SCORING,
        ge=0,
        lt=1,
    )
    winograd: bool = hparam(
        False, "faster 3 × 3 convolutions on a CPU", before=False, role=Role.UNSHARED
    )
    centre_crop: float = hparam(
        1.0, "share of each side that is scored; 7/8 after some `augment`s", before=1.0, gt=0, le=1
    )


# dabench's own keys. A method that declares one of them again does not change its role.
_DECLARED = {
    key.name: key.metadata
    for kind in (LoopSettings, OnlineSettings, SemiSettings)
    for key in fields(kind)
}
ROLES: dict[str, Role] = {name: key["role"] for name, key in _DECLARED.items()}
WHEN_NOT_STORED = {name: key["before"] for name, key in _DECLARED.items() if "before" in key}


def keys_with(roles: Role) -> tuple[str, ...]:
    """Those that have any of these roles."""
    return tuple(name for name, role in ROLES.items() if role & roles)


def keys_without(roles: Role) -> tuple[str, ...]:
    return tuple(name for name, role in ROLES.items() if not role & roles)


class Hparams(dict[str, Any]):
    """Values by grid key, as they are stored. Those that every trial has are also typed."""

    @cached_property
    def loop(self) -> LoopSettings:
        return from_stored(LoopSettings, self)

    @cached_property
    def setting(self) -> Setting:
        return Setting(self["setting"])

    @property
    def backbone(self) -> str:
        return self["backbone"]

    @property
    def frozen(self) -> bool:
        return self.get("frozen") is True

    @property
    def prompt(self) -> str:
        """Empty unless the trial reads the classes' names."""
        return self.get("prompt", PROMPT) if self.get("text_head") is True else ""

    @property
    def target_labels(self) -> int:
        """How many labelled target images the method gets. Only the setting `semi` has any."""
        count = self.get("target_labels", SemiSettings.target_labels)
        return count if self.setting is Setting.SEMI else 0
