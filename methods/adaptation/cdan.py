"""Long et al., "Conditional Adversarial Domain Adaptation", NeurIPS 2018.

    L = CE(p(x_s), y_s) + w·BCE(D(R_λ(p ⊗ f)), d)

As DANN, but the discriminator D also reads the prediction p, so each class is aligned with itself.
No gradient flows through p. The random form replaces p ⊗ f by (f·A) ⊙ (p·A′) / √1024, with fixed
Gaussian matrices. CDAN+E weights each image by 1 + exp(−H(p)).
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import OneOf, Uniform, hparam
from dabench.methods.adaptation._certainty import certainty_weights
from dabench.methods.adaptation._settings import ON_MNIST, RampSettings
from dabench.methods.base import Batch, Losses, Method, Problem
from dabench.methods.losses import reverse_gradient
from dabench.methods.networks.heads import perceptron
from dabench.methods.schedules import ramp

WIDEST_OUTER, RANDOM_WIDTH = 4096, 1024


@dataclass(frozen=True)
class CDANSettings(RampSettings):
    domain_weight: float = hparam(1.0, "w, the weight of the domain loss", Uniform(0, 1), ge=0)
    conditioning: Literal["auto", "outer", "random"] = hparam(
        "auto", f"what D reads; auto is outer up to {WIDEST_OUTER} values, and random above"
    )
    entropy_weighting: bool = hparam(False, "+E: certain images weigh more", OneOf((False, True)))
    discriminator_width: int = hparam(256, "units in each hidden layer of D", ge=1, le=16384)
    discriminator_depth: int = hparam(2, "hidden layers of D", ge=0, le=16)
    discriminator_norm: bool = hparam(True, "batch norm in D")


class CDAN(Method):
    """Domain-adversarial training that is conditioned on the class (Long et al. 2018)"""

    name = "cdan"
    title = "CDAN"
    cost = 2
    adapts_features = True
    presets: ClassVar = {
        "USPS": {"ramp": 0.3, "entropy_weighting": True, "discriminator_norm": False}
    }
    tuned_on = ON_MNIST
    settings: CDANSettings

    def __init__(self, settings: CDANSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        s, width = settings, problem.classes * self.encoder.width
        self.random = (
            width > WIDEST_OUTER if s.conditioning == "auto" else s.conditioning == "random"
        )
        if self.random:
            width = RANDOM_WIDTH
            self.feature_map = nn.Buffer(torch.randn(self.encoder.width, width))
            self.class_map = nn.Buffer(torch.randn(problem.classes, width))
        hidden = [s.discriminator_width] * s.discriminator_depth
        self.discriminator = perceptron(width, hidden, 1, s.discriminator_norm)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.encode_both(batch)
        return self.task_losses(source, batch.source) | self.domain_losses(source, target, batch)

    def domain_losses(self, source: Tensor, target: Tensor, batch: Batch) -> Losses:
        s = self.settings
        f = reverse_gradient(torch.cat([source, target]), ramp(batch.progress, s.ramp))
        logits = self.head(f).logits.detach()
        guesses = self.discriminator(self.condition(f, logits.softmax(1)))[:, 0]
        errors = F.softplus(torch.cat([guesses[: len(source)], -guesses[len(source) :]]))
        if s.entropy_weighting:
            errors = errors * certainty_weights(logits)
        loss = (errors[: len(source)].mean() + errors[len(source) :].mean()) / 2
        return {"domain": s.domain_weight * loss}

    def condition(self, f: Tensor, p: Tensor) -> Tensor:
        if self.random:
            return (f @ self.feature_map) * (p @ self.class_map) / RANDOM_WIDTH**0.5
        return (p[:, :, None] * f[:, None]).flatten(1)
