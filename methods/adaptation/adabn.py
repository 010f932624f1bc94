"""Li et al., "Revisiting Batch Normalization for Practical Domain Adaptation", 2016.

Train a source model. Then give each batch-norm layer the mean and variance of the target's images.
No weight moves, and source images keep the source's statistics.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from dabench.hparams import hparam
from dabench.methods.base import Method, Settings
from dabench.methods.batch import Data
from dabench.methods.normalisation import (
    A_NORM,
    follow_batch,
    has_movable_norm,
    movable_norms,
)
from dabench.methods.stage import SourceStage, Stage


@dataclass(frozen=True)
class AdaBNSettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")


class AdaBN(Method):
    """A source model whose batch norms take the target's statistics (Li et al. 2016)"""

    name = "adabn"
    title = "AdaBN"
    source_validates = False
    settings: AdaBNSettings

    @classmethod
    def needs(cls, settings: AdaBNSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return {} if has_movable_norm(settings) else A_NORM

    @classmethod
    def takes_target_statistics(cls, settings: AdaBNSettings) -> bool:
        return True

    @classmethod
    def objection(cls, settings: AdaBNSettings) -> str | None:
        if not has_movable_norm(settings):
            return "it adapts batch norm, and no such layer may move. Give it a `bottleneck`"
        return None

    @classmethod
    def plan_stages(cls, settings: AdaBNSettings, steps: int) -> list[Stage]:
        return [SourceStage(steps), Stage(0, begin=cls.measure_target, sees="target")]

    @torch.no_grad()
    def measure_target(self, data: Data) -> None:
        self.eval()  # dropout would inflate the variances
        norms = movable_norms(self.encoder, self.settings)
        for count, images in enumerate(data.target(), 1):
            follow_batch(norms, images, momentum=1 / count)  # gives the mean over batches
            self.encoder(images)
