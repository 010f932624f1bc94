"""Foret et al., "Sharpness-Aware Minimization", ICLR 2021.

With g = ∇L(θ), step from θ with ∇L(θ + ρ·g/‖g‖), on the same batch.
"""

from dataclasses import dataclass
from typing import Literal

from dabench.hparams import Around, hparam
from dabench.methods.base import Batch, Losses, Method, Settings
from dabench.methods.optimizer import Optimizer
from dabench.methods.sharpness import perturbed, statistics_held
from dabench.methods.stage import Stage


@dataclass(frozen=True)
class SAMSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    rho: float = hparam(0.05, "ρ, the radius of the neighbourhood", Around(4), gt=0)


class SAM(Method):
    """Weights whose whole neighbourhood has a low loss (Foret et al. 2021)"""

    name = "sam"
    title = "SAM"
    cost = 2
    settings: SAMSettings

    @classmethod
    def plan_stages(cls, settings: SAMSettings, steps: int) -> list[Stage]:
        return [Stage(update=cls.two_passes, losses=cls.source_losses)]

    def two_passes(self, batch: Batch, optimizer: Optimizer) -> Losses:
        optimizer.backward(losses := self.source_losses(batch))
        with perturbed(optimizer.parameters, self.settings.rho), statistics_held(self):
            optimizer.zero_grad()
            optimizer.backward(self.source_losses(batch))
        optimizer.step()
        return losses
