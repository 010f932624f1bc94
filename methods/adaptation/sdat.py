"""Rangwani et al., "A Closer Look at Smoothness in Domain Adversarial Training", ICML 2022.

    g = ∇L_task(θ), then step from θ with ∇(L_task + L_domain)(θ + ρ·g/‖g‖)

CDAN that seeks a flat minimum of the task's loss alone: the domain loss does not choose the
direction, and the discriminator is not perturbed. With μ > 0, L_task includes MCC's loss.
"""

from dataclasses import dataclass

from torch import Tensor

from dabench.hparams import Around, OneOf, hparam
from dabench.methods.adaptation.cdan import CDAN, CDANSettings
from dabench.methods.adaptation.mcc import class_confusion
from dabench.methods.base import Batch, Losses
from dabench.methods.optimizer import Optimizer
from dabench.methods.schedules import ramp
from dabench.methods.sharpness import perturbed
from dabench.methods.stage import Stage


@dataclass(frozen=True)
class SDATSettings(CDANSettings):
    rho: float = hparam(0.05, "ρ, the radius of the neighbourhood", Around(4), gt=0)
    mcc_weight: float = hparam(0.0, "μ, the weight of MCC's loss", OneOf((0.0, 1.0)), ge=0)
    temperature: float = hparam(2.5, "T of MCC's loss", gt=0)


class SDAT(CDAN):
    """CDAN at a flat minimum of the task's loss (Rangwani et al. 2022)"""

    name = "sdat"
    title = "SDAT"
    cost = 4
    settings: SDATSettings

    @classmethod
    def plan_stages(cls, settings: SDATSettings, steps: int) -> list[Stage]:
        return [Stage(update=cls.two_passes, losses=cls.losses)]

    def two_passes(self, batch: Batch, optimizer: Optimizer) -> Losses:
        optimizer.backward(self.smoothed_losses(*self.encode_both(batch), batch))
        with perturbed(optimizer.parameters, self.settings.rho):
            optimizer.zero_grad()
            optimizer.backward(losses := self.losses(batch))
        optimizer.step()
        return losses

    def losses(self, batch: Batch) -> Losses:
        features = self.encode_both(batch)
        return self.smoothed_losses(*features, batch) | self.domain_losses(*features, batch)

    def smoothed_losses(self, source: Tensor, target: Tensor, batch: Batch) -> Losses:
        s, losses = self.settings, self.task_losses(source, batch.source)
        if s.mcc_weight:
            confusion = class_confusion(self.head(target).logits / s.temperature)
            losses["class_confusion"] = s.mcc_weight * ramp(batch.progress, s.ramp) * confusion
        return losses
