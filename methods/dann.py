"""Ganin et al., "Domain-Adversarial Training of Neural Networks", JMLR 2016.

    L = CE(G_y(f(x_s)), y_s) + BCE(G_d(R_λ(f(x))), d)

R_λ reverses the gradient, so the features learn to defeat the domain classifier G_d.
"""

from dataclasses import dataclass
from typing import Literal

import torch

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Problem, Settings
from dabench.methods.losses import domain_loss, reverse_gradient
from dabench.methods.networks.heads import discriminator
from dabench.methods.schedules import Schedule, ramp


@dataclass(frozen=True)
class DANNSettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    lr_schedule: Schedule = hparam("inverse", "how the learning rate falls")
    max_lambda: float = hparam(1.0, "the value that λ rises to", ge=0)
    discriminator_width: int = hparam(100, "units in each hidden layer of G_d", ge=1, le=16384)
    discriminator_depth: int = hparam(1, "hidden layers of G_d", ge=0, le=16)


class DANN(Method):
    """Domain-adversarial training by gradient reversal (Ganin et al. 2016)"""

    name = "dann"
    cost = 2
    settings: DANNSettings

    def __init__(self, settings: DANNSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.discriminator = discriminator(
            self.encoder.width, settings.discriminator_width, settings.discriminator_depth
        )

    def losses(self, batch: Batch) -> Losses:
        source, target = self.encode_both(batch)
        # λ scales only what reaches the features; G_d always learns at full weight.
        factor = self.settings.max_lambda * ramp(batch.progress)
        logits = self.discriminator(reverse_gradient(torch.cat([source, target]), factor))
        return self.task_losses(source, batch.source) | {"domain": domain_loss(logits, len(source))}
