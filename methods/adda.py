"""Tzeng et al., "Adversarial Discriminative Domain Adaptation", CVPR 2017.

1. Train the encoder M_s and the classifier C on the source.
2. Freeze both, copy M_s to M_t, and play
       L_D = −E log D(M_s(x_s)) − E log(1 − D(M_t(x_t)))
       L_M = −E log D(M_t(x_t))
3. Predict C(M_t(x)).
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

from dabench.hparams import hparam
from dabench.methods.base import Batch, Group, Losses, Method, Problem, Settings
from dabench.methods.losses import domain_loss
from dabench.methods.networks.heads import Prediction, discriminator
from dabench.methods.schedules import SCHEDULES


@dataclass(frozen=True)
class ADDASettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    source_stage: float = hparam(0.5, "share of the steps that train M_s and C", gt=0, lt=1)
    encoder_lr_ratio: float = hparam(0.2, "M_t's learning rate over `lr`", gt=0)
    discriminator_lr: float = hparam(2e-4, "D's learning rate", gt=0)
    discriminator_width: int = hparam(500, "units in each hidden layer of D", ge=1, le=16384)
    discriminator_depth: int = hparam(2, "hidden layers of D", ge=0, le=16)


class ADDA(Method):
    """A target encoder that learns to imitate a frozen source encoder (Tzeng et al. 2017)"""

    name = "adda"
    cost = 1.4
    source_validates = False
    settings: ADDASettings

    def __init__(self, settings: ADDASettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.target_encoder = deepcopy(self.encoder)
        self.discriminator = discriminator(
            self.encoder.width, settings.discriminator_width, settings.discriminator_depth
        )
        self.adapting = torch.nn.Buffer(torch.tensor(False))

    @property
    def warm_up_steps(self) -> int:
        return self.steps_in(self.settings.source_stage)

    def groups(self) -> list[Group]:
        s = self.settings
        return [
            Group([*self.encoder.parameters(), *self.head.parameters()], s.lr),
            Group(self.target_encoder.parameters(), s.lr * s.encoder_lr_ratio, beta1=0.5),
            Group(self.discriminator.parameters(), s.discriminator_lr, beta1=0.5),
        ]

    def lr_factor(self, step: int) -> float:
        """Each stage runs the whole schedule."""
        first, steps = self.warm_up_steps, self.problem.steps
        progress = step / first if step < first else (step - first) / (steps - first)
        return SCHEDULES[self.settings.lr_schedule](progress)

    def losses(self, batch: Batch) -> Losses:
        if batch.step < self.warm_up_steps:
            return self.task_losses(self.encoder(batch.source.images), batch.source)
        if batch.step == self.warm_up_steps:
            self.target_encoder.load_state_dict(self.encoder.state_dict())
            self.adapting.fill_(True)

        # M_s is frozen, statistics included. M_t matches it, or D would learn to spot dropout.
        self.encoder.eval()
        self.target_encoder.eval()
        with torch.no_grad():
            source = self.encoder(batch.source.images)
        target = self.target_encoder(batch.target)

        logits = self.discriminator(torch.cat([source, target.detach()]))
        frozen = {name: value.detach() for name, value in self.discriminator.named_parameters()}
        # Inverted labels: M_t wants its features taken for the source's, whose label is 0.
        fooling = F.softplus(functional_call(self.discriminator, frozen, target)).mean()
        return {"discriminator": domain_loss(logits, len(source)), "mapping": fooling}

    def predict(self, images: Tensor, domain: Literal["source", "target"]) -> Prediction:
        adapted = domain == "target" and self.adapting
        return self.head((self.target_encoder if adapted else self.encoder)(images))
