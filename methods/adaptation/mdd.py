"""Zhang et al., "Bridging Theory and Algorithm for Domain Adaptation", ICML 2019.

    ŷ = argmax p(f),  p′ = the adversary's prediction for R_ηλ(f)
    L = CE(p(f_s), y_s) + w·(γ·mean_s(−log p′_ŷ) + mean_t(−log(1 − p′_ŷ)))

The adversary is a second head. It learns to agree with the main head on the source and to disagree
on the target. The reversed gradient makes features on which it cannot do both.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import Around, Uniform, hparam
from dabench.methods.adaptation._settings import ON_MNIST, RampSettings
from dabench.methods.base import Batch, Losses, Method, Problem
from dabench.methods.losses import reverse_gradient
from dabench.methods.networks.heads import perceptron
from dabench.methods.schedules import ramp


@dataclass(frozen=True)
class MDDSettings(RampSettings):
    disparity_weight: float = hparam(1.0, "w, the weight of the disparity", Uniform(0, 1), ge=0)
    margin: float = hparam(4.0, "γ, the weight of agreeing on the source", Uniform(1, 6), gt=0)
    max_lambda: float = hparam(0.1, "η, the factor that the reversal rises to", Around(3), ge=0)
    head_width: int = hparam(256, "units in the hidden layer of each head", ge=1, le=16384)


class MDD(Method):
    """Margin disparity discrepancy, with a second head as the adversary (Zhang et al. 2019)"""

    name = "mdd"
    title = "MDD"
    cost = 2
    adapts_features = True
    presets: ClassVar = {"USPS": {"ramp": 0.3, "max_lambda": 0.05}}
    tuned_on = ON_MNIST
    settings: MDDSettings

    def __init__(self, settings: MDDSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.head.classifier, self.adversary = self.new_head(), self.new_head()

    @classmethod
    def objection(cls, settings: MDDSettings) -> str | None:
        return "its two heads have a hidden layer, so no text fits" if settings.text_head else None

    def new_head(self) -> nn.Sequential:
        hidden = [self.settings.head_width]
        head = perceptron(self.encoder.width, hidden, self.problem.classes, dropout=0.5)
        for layer in head:
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.01)
                nn.init.zeros_(layer.bias)
        return head

    def losses(self, batch: Batch) -> Losses:
        s = self.settings
        source, target = self.encode_both(batch)
        f = reverse_gradient(
            torch.cat([source, target]), s.max_lambda * ramp(batch.progress, s.ramp)
        )
        loss = disparity(self.adversary(f), self.head(f).logits.argmax(1), len(source), s.margin)
        return self.task_losses(source, batch.source) | {"disparity": s.disparity_weight * loss}


def disparity(logits: Tensor, answers: Tensor, sources: int, margin: float) -> Tensor:
    """From the adversary's logits and the main head's answers. The source's rows come first."""
    surprise = F.cross_entropy(logits, answers, reduction="none")  # −log p′_ŷ
    others = (1 - (-surprise[sources:]).exp() + 1e-6).clamp(max=1)
    return margin * surprise[:sources].mean() - others.log().mean()
