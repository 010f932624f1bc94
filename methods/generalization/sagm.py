"""Wang et al., "Sharpness-Aware Gradient Matching for Domain Generalization", CVPR 2023.

With g = ∇L(θ), step from θ with ½·g + ½·∇L(θ + (ρ/‖g‖ − α)·g), on the same batch.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

from dabench.hparams import OneOf, hparam
from dabench.methods.base import Batch, Losses, Method, Settings
from dabench.methods.optimizer import Optimizer
from dabench.methods.sharpness import perturbed, statistics_held
from dabench.methods.stage import Stage


@dataclass(frozen=True)
class SAGMSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    rho: float = hparam(0.05, "ρ, the radius of the neighbourhood", gt=0)
    matching: float = hparam(1e-3, "α, which rewards agreeing gradients", OneOf((5e-4, 1e-3)), ge=0)


class SAGM(Method):
    """A low loss at the weights and near them, with gradients that agree (Wang et al. 2023)"""

    name = "sagm"
    title = "SAGM"
    cost = 2
    presets: ClassVar = {"office_home": {"matching": 5e-4}, "domainnet": {"matching": 5e-4}}
    settings: SAGMSettings

    @classmethod
    def plan_stages(cls, settings: SAGMSettings, steps: int) -> list[Stage]:
        return [Stage(update=cls.two_passes, losses=cls.source_losses)]

    def two_passes(self, batch: Batch, optimizer: Optimizer) -> Losses:
        s = self.settings
        optimizer.backward(losses := self.source_losses(batch))
        with perturbed(optimizer.parameters, s.rho, s.matching), statistics_held(self):
            optimizer.backward(self.source_losses(batch))  # this adds to g
        for weight in optimizer.parameters:
            if weight.grad is not None:
                weight.grad /= 2
        optimizer.step()
        return losses
