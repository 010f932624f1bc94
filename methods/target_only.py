"""The ceiling: train on the target's labels.

In the `supervised` setting the loop hands over the target's training images as the source.
"""

from dataclasses import dataclass
from typing import Literal

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Settings


@dataclass(frozen=True)
class TargetOnlySettings(Settings):
    setting: Literal["supervised"] = hparam("supervised", "sees the target's training labels")


class TargetOnly(Method):
    """Training on the target's labels: a ceiling, not a rival"""

    name = "target_only"
    settings: TargetOnlySettings

    def losses(self, batch: Batch) -> Losses:
        return self.task_losses(self.encoder(batch.source.images), batch.source)
