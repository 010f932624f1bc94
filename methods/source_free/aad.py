"""Yang et al., "Attracting and Dispersing", NeurIPS 2022.

Train a source model. Then, on the target alone, an image's prediction p is drawn to those of its k
nearest neighbours, and pushed from those of the rest of its batch:

    L = mean_i (−Σ_{j near i} p_i·p_j + α·Σ_{m ≠ i} p_i·p_m),    α = (1 + 10·progress)^−β

The neighbours come from banks, which hold each target image's latest features and prediction.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import OneOf, hparam
from dabench.methods.base import Problem
from dabench.methods.batch import Batch, Data, Losses
from dabench.methods.source_free._base import SourceFree, SourceFreeSettings
from dabench.methods.stage import Stage


@dataclass(frozen=True)
class AaDSettings(SourceFreeSettings):
    neighbours: int = hparam(3, "k, the neighbours of an image", OneOf((2, 3, 5)), ge=1)
    beta: float = hparam(1.0, "β, how fast dispersing fades", OneOf((0.0, 1.0, 2.0, 5.0)), ge=0)


class AaD(SourceFree):
    """Target neighbours learn to agree, and other images to differ (Yang et al. 2022)"""

    name = "aad"
    title = "AaD"
    cost = 1.3
    presets: ClassVar = {"digits": {"neighbours": 5}}
    settings: AaDSettings

    def __init__(self, settings: AaDSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.feature_bank = nn.Buffer(torch.zeros(problem.target_images, self.encoder.width))
        self.prediction_bank = nn.Buffer(torch.zeros(problem.target_images, problem.classes))

    @classmethod
    def plan_stages(cls, settings: AaDSettings, steps: int) -> list[Stage]:
        target = Stage(losses=cls.target_losses, begin=cls.fill_banks)
        return cls.after_source_stage(settings, steps, target)

    def fill_banks(self, data: Data) -> None:
        features, p = self.survey_target(data)
        self.feature_bank.copy_(F.normalize(features, dim=1))
        self.prediction_bank.copy_(p)

    def target_losses(self, batch: Batch) -> Losses:
        assert batch.target_rows is not None
        logits, features, _ = self.head(self.encoder(batch.target))
        p = logits.to(self.prediction_bank.dtype).softmax(1)
        near = self.neighbours(batch.target_rows, features, p)
        progress = self.target_steps.index(batch.step) / len(self.target_steps)
        alpha = (1 + 10 * progress) ** -self.settings.beta
        return {
            "attract": -(p * self.prediction_bank[near].sum(1)).sum(1).mean(),
            "disperse": alpha * (p * (p.sum(0) - p)).sum(1).mean(),
        }

    @torch.no_grad()
    def neighbours(self, rows: Tensor, features: Tensor, p: Tensor) -> Tensor:
        """Writes the batch into the banks, and finds the rows of each image's nearest others."""
        bank = self.feature_bank
        features = F.normalize(features.to(bank.dtype), dim=1)
        # A batch that spans two epochs may hold an image twice. Parallel writes must then agree.
        first = (rows[:, None] == rows).int().argmax(1)
        bank[rows], self.prediction_bank[rows] = features[first], p[first]
        with torch.autocast(bank.device.type, enabled=False):  # close cosines are equal in bfloat16
            cosines = features @ bank.T
        itself = rows[:, None] == torch.arange(len(bank), device=bank.device)
        count = min(self.settings.neighbours, len(bank) - 1)
        return cosines.masked_fill_(itself, -math.inf).topk(count).indices
