"""What DDC, DAN and Deep CORAL share: L = CE + weight · distance(domain, domain)."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import torch
from torch import Tensor

from dabench.hparams import LogUniform, hparam
from dabench.methods.base import Batch, Losses, Method, Settings, joined
from dabench.methods.schedules import ramp
from dabench.methods.stage import SourceStage, Stage, first_steps


@dataclass(frozen=True)
class AlignmentSettings(Settings):
    setting: Literal["da", "dg"] = hparam(
        "da", "aligns the sources with the target, or with each other"
    )
    distance_weight: float = hparam(1.0, "weight of the distance", LogUniform(0.1, 10), ge=0)
    ramp: float = hparam(1.0, "share of the steps over which it rises; 0: constant", ge=0, le=1)
    warm_up: float = hparam(0.0, "share of the steps with the task loss alone", ge=0, lt=1)


class Alignment(Method):
    cost = 2
    adapts_features = True
    settings: AlignmentSettings

    @classmethod
    def fewest_sources(cls, settings: AlignmentSettings) -> int:
        return 2 if settings.setting == "dg" else 1

    @classmethod
    def plan_stages(cls, settings: AlignmentSettings, steps: int) -> list[Stage]:
        return [
            SourceStage(first_steps(settings.warm_up, steps)),
            Stage(losses=cls.aligning_losses),
        ]

    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    def layers(self, images: Tensor) -> list[Tensor]:
        """The features, then each of the activations to align."""
        features = self.encoder(images)
        return [features, features]

    def aligning_losses(self, batch: Batch) -> Losses:
        n, among_sources = len(batch.source.images), self.settings.setting == "dg"
        target = [] if among_sources else [batch.target]
        passes = self.run_passes(self.layers, batch.source.images, *target)
        features, *layers = map(joined, zip(*passes, strict=True))
        self._encoded = features.split([n, *map(len, target)])

        total = []
        for layer in layers:
            domains = layer.chunk(self.problem.sources) if among_sources else (layer[:n], layer[n:])
            pairs = [self.distance(a, b) for a, b in combinations(domains, 2)]
            total.append(torch.stack(pairs).mean())
        weight = self.settings.distance_weight * ramp(batch.progress, self.settings.ramp).float()
        distance = weight * torch.stack(total).sum()
        return self.task_losses(features[:n], batch.source) | {"distance": distance}
