"""Cha et al., "Domain Generalization by Mutual-Information Regularization with Pre-trained
Models", ECCV 2022.

    L = CE + λ·Σ ½·mean((h − h₀)²/v + log v)

h are the backbone's maps at up to five points, and h₀ those of a frozen copy of its first weights.
The variance v is learned per channel.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import LogUniform, hparam
from dabench.methods.base import Batch, Group, Losses, Method, Problem, Settings, joined
from dabench.methods.generalization._maps import channel_axis
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.backbones.base import only_stem_puts_channels_last
from dabench.methods.networks.encoder import Encoder

FIRST_VARIANCE, LEAST_VARIANCE, VARIANCE_LR_RATIO = 0.1, 1e-5, 10


@dataclass(frozen=True)
class MIROSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    miro_weight: float = hparam(0.1, "λ, the pull to the first maps", LogUniform(1e-3, 1), ge=0)


class MIRO(Method):
    """Feature maps that stay near the pretrained backbone's (Cha et al. 2022)"""

    name = "miro"
    title = "MIRO"
    cost = 1.4
    needs_pixels = True
    presets: ClassVar = {"pacs": {"miro_weight": 0.01}, "vlcs": {"miro_weight": 0.01}}
    settings: MIROSettings

    def __init__(self, settings: MIROSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.pretrained = deepcopy(self.encoder).requires_grad_(False).eval()
        self.pretrained.dense = self.pretrained.neck = nn.Sequential()
        blank = torch.zeros(1, problem.channels, problem.image_size, problem.image_size)
        start = math.log(math.expm1(FIRST_VARIANCE - LEAST_VARIANCE))  # the inverse of softplus
        _, points = with_maps(self.pretrained, blank)
        self.variances = nn.ParameterList(torch.full(h.shape[-1:], start) for h in points)

    @classmethod
    def part_versions(cls, settings: MIROSettings) -> dict[str, int]:
        return {"stem's maps": 1 + only_stem_puts_channels_last(find_backbone(settings.backbone))}

    def groups(self) -> list[Group]:
        variances = Group(self.variances.parameters(), VARIANCE_LR_RATIO * self.settings.lr)
        return [*self.groups_of([self.encoder, self.head], self.settings.lr), variances]

    def losses(self, batch: Batch) -> Losses:
        features, distances = zip(*map(self.compare, self.passes(batch.source.images)), strict=True)
        distance = self.settings.miro_weight * torch.stack(distances).mean()
        return self.task_losses(joined(features), batch.source) | {"distance": distance}

    def compare(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The images' features, and the distance of their maps from the pretrained ones."""
        features, maps = with_maps(self.encoder, images)
        _, pretrained_maps = with_maps(self.pretrained, images)
        variances = (F.softplus(raw) + LEAST_VARIANCE for raw in self.variances)
        points = zip(maps, pretrained_maps, variances, strict=True)
        terms = [((h - h0).square() / v).mean() + v.log().mean() for h, h0, v in points]
        return features, torch.stack(terms).sum() / 2

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.pretrained.eval()
        return self


def with_maps(encoder: Encoder, images: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The features, and the maps after the stem and each quarter of the stages, channels last."""
    maps: dict[int, Tensor] = {}
    features = encoder.tapped(images, maps.__setitem__)
    points = {math.ceil(max(maps) * quarters / 4) for quarters in range(5)}
    chosen = (h for stage, h in maps.items() if stage in points)
    return features, [h.movedim(channel_axis(h), -1) for h in chosen]
