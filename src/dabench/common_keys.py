"""The settings that every method has. They need no torch, so that tables can read their roles."""

from dataclasses import dataclass
from typing import Literal

from dabench.hparams import Around, LogUniform, OneOf, Role, hparam

PROMPT = "a photo of a {name}."

Passes = Literal["joint", "separate", "held"]
Schedule = Literal[
    "constant", "inverse", "inverse_step", "staircase", "cosine",
    "inverse_step_2e-4", "inverse_step_3e-4", "inverse_step_4e-4",
]  # fmt: skip


@dataclass(frozen=True)
class Settings:
    """What every method has. A task's recipe overrides these defaults."""

    setting: str = hparam(
        "dg",
        "what it sees: dg, da, source_free, test_time, semi, supervised",
        role=Role.UNSHARED | Role.UNSEARCHED | Role.COST | Role.BEYOND_SOURCE_STAGE,
    )
    backbone: str = hparam(
        "lenet", "the feature extractor", role=Role.RIVALS | Role.UNSEARCHED | Role.COST
    )
    frozen_stages: int = hparam(
        0, "the backbone's first stages, whose weights stay fixed", role=Role.COST, ge=0
    )
    freeze_bn: bool = hparam(False, "keep the backbone's batch-norm statistics fixed")
    passes: Passes = hparam("joint", "batch-norm statistics: shared, per domain or the source's")
    bottleneck: int = hparam(0, "units in a new layer after the backbone", ge=0, le=16384)
    bottleneck_norm: bool = hparam(True, "batch norm and ReLU follow the bottleneck")
    dropout: float = hparam(0.0, "dropout on the features", OneOf((0.0, 0.1, 0.5)), ge=0, lt=1)
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = hparam("adam", "momentum is 0.9")
    lr: float = hparam(1e-3, "learning rate", Around(5), gt=0)
    backbone_lr_ratio: float = hparam(1.0, "the backbone's learning rate over new layers'", gt=0)
    lr_schedule: Schedule = hparam("constant", "how the learning rate falls")
    weight_decay: float = hparam(0.0, "weight decay", LogUniform(1e-6, 1e-2), ge=0)
    beta1: float = hparam(0.9, "Adam's β₁", ge=0, lt=1)
    beta2: float = hparam(0.999, "Adam's β₂", ge=0, lt=1)
    frozen: bool = hparam(
        False,
        "train on a fixed backbone's stored features",
        before=False,
        role=Role.RIVALS | Role.UNSEARCHED | Role.COST,
    )
    lora_rank: int = hparam(
        0,
        "train only updates of this rank to a transformer's linear layers (LoRA); 0: all weights",
        before=0,
        role=Role.COST,
        ge=0,
        le=1024,
    )
    text_head: bool = hparam(
        False,
        "the classifier starts from the text tower's embeddings of the class names",
        before=False,
        role=Role.UNSEARCHED,
    )
    prompt: str = hparam(
        PROMPT,
        "for `text_head`: a template with {name} or {folder}, or a list of them",
        before=PROMPT,
    )
    pose_loss: Literal["log", "linear"] = hparam(
        "log", "of 1 − |q·q̂|: an eighth of its logarithm, as in DSN, or twice itself", before="log"
    )
    backbone_dropout: bool = hparam(True, "keep the backbone's own dropout layers", before=True)
    lr_warm_up: float = hparam(
        0.0, "share of the steps over which the learning rate rises from 0", before=0.0, ge=0, le=1
    )
    max_gradient_norm: float = hparam(
        0.0, "longer gradients are scaled down to this norm; 0: none is", before=0.0, ge=0
    )
    weight_average: Literal["none", "sma", "swad"] = hparam(
        "none", "scores the mean of the steps' weights", before="none", role=Role.AVERAGING
    )
    sma_start: float = hparam(
        0.02, "share of the steps that SMA skips", before=0.02, role=Role.AVERAGING, ge=0, lt=1
    )
    swad_intervals: int = hparam(
        50, "how often SWAD reads the validation loss", before=50, role=Role.AVERAGING, ge=1
    )
    swad_tolerance: float = hparam(
        1.3, "r, the rise in loss that ends SWAD", before=1.3, role=Role.AVERAGING, gt=1
    )


@dataclass(frozen=True)
class SemiSettings(Settings):
    """For a method that has a `semi` form."""

    target_labels: int = hparam(
        100,
        "labelled target images in the setting `semi`",
        role=Role.UNSHARED | Role.UNSEARCHED | Role.BUDGET,
        ge=1,
    )


@dataclass(frozen=True)
class OnlineSettings(Settings):
    """For a method that adapts while it is scored."""

    setting: Literal["test_time"] = hparam("test_time", "adapts on the images as it is scored")
    test_batch_size: int = hparam(
        64,
        "most images in a batch that is scored",
        role=Role.UNSHARED | Role.BUDGET,
        ge=1,
        le=2**16,
    )
