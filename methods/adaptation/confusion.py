"""Tzeng et al., "Simultaneous Deep Transfer Across Domains and Tasks", ICCV 2015.

    L_D = BCE(D(f(x)), d)
    L_f = CE + λ·E[−½ log D(f(x)) − ½ log(1 − D(f(x)))], over both domains

The shared encoder is trained to make D undecided. Gradient reversal instead trains it to make D
wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from dabench.hparams import Around, hparam
from dabench.methods.adaptation._settings import ON_DSLR, ON_MNIST, wants_norm_per_domain
from dabench.methods.base import Batch, Losses, Method, Problem, Settings
from dabench.methods.losses import confusion_loss, domain_loss
from dabench.methods.networks.heads import discriminator, through_frozen
from dabench.methods.schedules import ramp


@dataclass(frozen=True)
class ConfusionSettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    max_lambda: float = hparam(0.1, "the value that λ rises to", Around(10), ge=0)
    ramp: float = hparam(1.0, "share of the steps over which λ rises; 0: constant", ge=0, le=1)
    discriminator_width: int = hparam(500, "units in each hidden layer of D", ge=1, le=16384)
    discriminator_depth: int = hparam(2, "hidden layers of D", ge=0, le=16)


class Confusion(Method):
    """Features that leave a domain classifier undecided (Tzeng et al. 2015)"""

    name = "confusion"
    title = "Domain confusion"
    cost = 2.3
    adapts_features = True
    tuned_on = ON_MNIST | ON_DSLR
    settings: ConfusionSettings

    def __init__(self, settings: ConfusionSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.discriminator = discriminator(
            self.encoder.width, settings.discriminator_width, settings.discriminator_depth
        )

    @classmethod
    def needs(cls, settings: ConfusionSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return {"passes": "separate"} if wants_norm_per_domain(scopes) else {}

    def losses(self, batch: Batch) -> Losses:
        source, target = self.encode_both(batch)
        both, n = torch.cat([source, target]), len(source)
        logits = through_frozen(self.discriminator, both)
        weight = self.settings.max_lambda * ramp(batch.progress, self.settings.ramp).float()
        return self.task_losses(source, batch.source) | {
            "discriminator": domain_loss(self.discriminator(both.detach()), n),
            "confusion": weight * (confusion_loss(logits[:n]) + confusion_loss(logits[n:])) / 2,
        }
