"""What the methods on a text head share."""

from typing import Any, ClassVar

import torch.nn.functional as F
from torch import Tensor

from dabench.methods.base import Method, Problem, Settings
from dabench.methods.batch import Batch, Losses
from dabench.methods.optimizer import Optimizer
from dabench.methods.stage import Stage


class FromText(Method):
    assumes: ClassVar = {
        "text_head": True,
        "backbone": "clip_b32",
        "image_size": 224,
        "frozen": True,
        "bottleneck": 0,
    }

    @classmethod
    def objection(cls, settings: Any) -> str | None:
        return None if settings.text_head else "it starts from the text, so `text_head` must be on"


class Untrained(FromText):
    """It takes no gradient step and reads no source. Its one step only leads to an evaluation."""

    assumes: ClassVar = {**FromText.assumes, "steps": 1}
    trains = False
    cost = 0.1

    def __init__(self, settings: Settings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.head.pose = None  # no text tells a pose

    @classmethod
    def plan_stages(cls, settings: Any, steps: int) -> list[Stage]:
        return [Stage(update=cls.rest, sees="target")]

    def rest(self, batch: Batch, optimizer: Optimizer) -> Losses:
        return {}

    def embed(self, images: Tensor) -> Tensor:
        """f, of length 1."""
        return F.normalize(self.encoder(images).float())
