"""Yan et al., "Improve Unsupervised Domain Adaptation with Mixup Training", 2020, as in DomainBed.

The sources are shuffled into a ring. Each pair of neighbours draws one a ~ Beta(α, α):
    L = mean over the pairs of a·CE(x̃, y) + (1 − a)·CE(x̃, y′), where x̃ = a·x + (1 − a)·x′
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch.distributions import Beta

from dabench.hparams import LogUniform, hparam
from dabench.methods.base import Batch, Losses, Method, Settings


@dataclass(frozen=True)
class MixupSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    mixup_alpha: float = hparam(0.2, "α; a larger one blends more", LogUniform(0.1, 10), gt=0)


class Mixup(Method):
    """Training on blends of two sources' images and labels (Yan et al. 2020)"""

    name = "mixup"
    title = "Mixup"
    settings: MixupSettings

    @classmethod
    def fewest_sources(cls, settings: MixupSettings) -> int:
        return 2

    def losses(self, batch: Batch) -> Losses:
        sources, count, alpha = batch.sources, batch.source_domains, self.settings.mixup_alpha
        ring = [sources[index] for index in torch.randperm(count).tolist()]
        shares = Beta(alpha, alpha).sample((count,)).tolist()
        pairs = list(zip(shares, ring, ring[1:] + ring[:1], strict=True))
        blends = [a * first.images + (1 - a) * second.images for a, first, second in pairs]
        [features] = self.encode(torch.cat(blends))

        losses: Losses = {}
        for blend, (a, first, second) in zip(features.chunk(count), pairs, strict=True):
            for share, truth in ((a, first), (1 - a, second)):
                for name, loss in self.task_losses(blend, truth).items():
                    losses[name] = losses.get(name, 0) + share * loss / count
        return losses
