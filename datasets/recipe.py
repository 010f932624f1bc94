"""A recipe: the defaults that all of a task's rows share. It is tuned for source-only first."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Recipe:
    """Each field but the last two is a grid key. None leaves a key at its declared default."""

    backbone: str
    image_size: int
    steps: int
    batch_size: int
    lr: float
    optimizer: str | None = None
    weight_decay: float | None = None
    augment: str = "none"
    protocol: str = "default"
    bottleneck: int | None = None
    lr_schedule: str | None = None
    beta1: float | None = None
    passes: str | None = None
    dropout: float | None = None
    pose_loss: str | None = None
    _: KW_ONLY
    # Methods' presets go by this name, or by the suite's. A capital keeps the two kinds apart.
    name: str = ""
    # The target labels that chose its values, in words, by suite or by suite/domain.
    tuned_on: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def stated(self) -> dict[str, Any]:
        keys = {key: value for key, value in vars(self).items() if value is not None}
        del keys["name"], keys["tuned_on"]
        return keys

    def on_frozen_features(self) -> "Recipe":
        """The rest of a task's recipe is for fine-tuning."""
        return replace(
            FROZEN, backbone=self.backbone, image_size=self.image_size, protocol=self.protocol
        )


FROZEN = Recipe(
    backbone="",
    image_size=0,
    steps=400,
    batch_size=64,
    lr=1e-3,
    optimizer="adam",
    weight_decay=0.0,
    bottleneck=256,
    lr_schedule="constant",
    name="frozen",
    tuned_on={"office31": "Office-31, on which the recipe was first tried"},
)
