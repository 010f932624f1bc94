"""An upper bound: train on the target's labels.

In the `supervised` setting the loop hands over the target's training images as the source.
"""

from dataclasses import dataclass
from typing import Literal

from dabench.common_keys import SemiSettings
from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method


@dataclass(frozen=True)
class TargetOnlySettings(SemiSettings):
    setting: Literal["supervised", "semi"] = hparam(
        "supervised", "all the target's training labels, or a few of them"
    )


class TargetOnly(Method):
    """Training on the target's labels: a ceiling, not a rival"""

    name = "target_only"
    title = "Train on target"
    settings: TargetOnlySettings

    def losses(self, batch: Batch) -> Losses:
        known = batch.few or batch.source
        return self.task_losses(self.encoder(known.images), known)
