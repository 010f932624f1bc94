"""The base of methods that adapt while they are scored."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from dabench.common_keys import OnlineSettings as OnlineSettings
from dabench.methods.base import Method
from dabench.methods.networks.heads import Prediction
from dabench.methods.stage import SourceStage, Stage


class OnlineMethod(Method):
    """Every step trains the source model. A subclass gives `predict_online`."""

    source_validates = False
    settings: OnlineSettings

    @classmethod
    def plan_stages(cls, settings: Any, steps: int) -> list[Stage]:
        return [SourceStage(steps)]

    @property
    def warm_up_steps(self) -> int:
        """Only checkpoints that compete in selection adapt, so only the finished model does."""
        return self.problem.steps - 1

    def predict_online(self, batches: Iterator[Tensor]) -> Iterator[Prediction]:
        """Yields one prediction per batch of target images, before it takes the next batch.

        This runs on a copy of the method, in evaluation mode and with gradients on. It may change
        the copy, and `predict` must then work: the trial keeps the copy's parameters and buffers.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `predict_online`.")
