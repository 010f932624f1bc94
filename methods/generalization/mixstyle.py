"""Zhou et al., "Domain Generalization with MixStyle", ICLR 2021.

An image's style is the mean μ and deviation σ of each of its feature maps. After the backbone's
first stages, it is blended with the style of another image in the batch, by a ~ Beta(α, α):
    x ← (x − μ)/σ · (a·σ + (1 − a)·σ′) + a·μ + (1 − a)·μ′
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.distributions import Beta

from dabench.hparams import OneOf, hparam
from dabench.methods.base import Batch, Losses, Method, Settings
from dabench.methods.generalization._maps import position_axes


@dataclass(frozen=True)
class MixStyleSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    mixed_stages: int = hparam(2, "it follows this many first stages", OneOf((2, 3)), ge=1)
    mix_probability: float = hparam(0.5, "the chance that a stage mixes a batch", ge=0, le=1)
    mix_alpha: float = hparam(0.1, "α; a larger one blends more", gt=0)


class MixStyle(Method):
    """Training on images whose feature statistics are blended with others' (Zhou et al. 2021)"""

    name = "mixstyle"
    title = "MixStyle"
    needs_pixels = True
    settings: MixStyleSettings

    def losses(self, batch: Batch) -> Losses:
        [features] = self.encode(batch.source.images, by=partial(self.encoder.tapped, tap=self.mix))
        return self.task_losses(features, batch.source)

    def mix(self, stage: int, maps: Tensor) -> Tensor | None:
        s, axes = self.settings, position_axes(maps)
        has_style = any(maps.shape[axis] > 1 for axis in axes)  # one position has no deviation
        if not (1 <= stage <= s.mixed_stages and has_style and torch.rand(()) < s.mix_probability):
            return None
        shares = Beta(s.mix_alpha, s.mix_alpha).sample((len(maps),))
        partners = torch.randperm(len(maps), device=maps.device)
        return mix_styles(maps, axes, shares.to(maps.device, non_blocking=True), partners)


def mix_styles(maps: Tensor, axes: list[int], shares: Tensor, partners: Tensor) -> Tensor:
    variance, mean = torch.var_mean(maps.detach(), axes, keepdim=True)
    deviation, a = (variance + 1e-6).sqrt(), shares.view(-1, *[1] * (maps.ndim - 1))
    new_deviation, new_mean = (a * own + (1 - a) * own[partners] for own in (deviation, mean))
    return ((maps - mean) / deviation * new_deviation + new_mean).to(maps.dtype)
