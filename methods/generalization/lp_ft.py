"""Kumar et al., "Fine-Tuning can Distort Pretrained Features and Underperform
Out-of-Distribution", ICLR 2022.

1. Linear probing: train the new layers on the frozen backbone.
2. Fine-tuning: train everything, starting from those layers.
"""

from dataclasses import dataclass
from typing import Literal

import torch

from dabench.hparams import Around, hparam
from dabench.methods.base import Batch, Losses, Method, Settings, joined
from dabench.methods.networks.encoder import all_frozen
from dabench.methods.stage import SourceStage, Stage, first_steps


@dataclass(frozen=True)
class LPFTSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    probe_stage: float = hparam(0.2, "share of the steps with a frozen backbone", gt=0, lt=1)
    probe_lr: float = hparam(3e-3, "the learning rate of those steps", Around(5), gt=0)


class LPFT(Method):
    """A head that is fitted first, so that fine-tuning distorts less (Kumar et al. 2022)"""

    name = "lp_ft"
    title = "LP-FT"
    cost = 0.9
    needs_pixels = True
    settings: LPFTSettings

    @classmethod
    def objection(cls, settings: LPFTSettings) -> str | None:
        if all_frozen(settings.backbone, settings.frozen_stages):
            return "all the backbone's stages are frozen, so there is nothing to fine-tune"
        return None

    @classmethod
    def plan_stages(cls, settings: LPFTSettings, steps: int) -> list[Stage]:
        probing = first_steps(settings.probe_stage, steps)
        return [
            SourceStage(probing, losses=cls.probe_losses, reads=("probe_lr",)),
            Stage(losses=cls.source_losses, restarts_schedule=True, resets_optimizer=True),
        ]

    def lr_factor(self, step: int) -> float:
        ratio = self.settings.probe_lr / self.settings.lr if step < self.warm_up_steps else 1
        return ratio * super().lr_factor(step)

    def probe_losses(self, batch: Batch) -> Losses:
        self.encoder.eval()  # a frozen backbone keeps its batch-norm statistics too
        with torch.no_grad():
            frozen = self.encoder.dense(self.encoder.convolve(batch.source.images))
        self.train()
        features = joined([*map(self.encoder.neck, self.passes(frozen))])
        return self.task_losses(features, batch.source)
