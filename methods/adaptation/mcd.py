"""Saito et al., "Maximum Classifier Discrepancy for Unsupervised Domain Adaptation", CVPR 2018.

Two heads classify the source, and d = mean |p₁(x_t) − p₂(x_t)|. Each batch takes three turns:

    A. everything minimises L = CE₁ + CE₂ − v·Σ_heads mean_k log p̄_k, with p̄ the target's mean p
    B. the heads minimise L − η·d, which finds the target images that are unlike the source
    C. the encoder minimises η·d several times, which moves those images towards the source
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import Around, OneOf, hparam
from dabench.methods.adaptation._settings import ON_MNIST, AdaptationSettings
from dabench.methods.base import Batch, Losses, Method, Problem
from dabench.methods.networks.heads import Prediction, TaskHead, perceptron
from dabench.methods.optimizer import Optimizer
from dabench.methods.stage import Stage


@dataclass(frozen=True)
class MCDSettings(AdaptationSettings):
    discrepancy_weight: float = hparam(1.0, "η, the weight of the discrepancy", Around(10), ge=0)
    balance_weight: float = hparam(0.01, "v, the weight of equal classes on the target", ge=0)
    encoder_steps: int = hparam(4, "how often turn C repeats", OneOf((1, 2, 4, 8)), ge=1, le=100)
    head_depth: int = hparam(2, "hidden layers that each head gets in addition", ge=0, le=16)
    head_width: int = hparam(256, "units in each of those added layers", ge=1, le=16384)


class MCD(Method):
    """Two heads seek to disagree on the target, and the encoder prevents it (Saito et al. 2018)"""

    name = "mcd"
    title = "MCD"
    cost = 10
    adapts_features = True
    presets: ClassVar = {  # d is a mean over the classes, so more classes need a larger η
        "USPS": {
            "head_depth": 0,
            "encoder_steps": 1,
            "discrepancy_weight": 5.0,
            "balance_weight": 0.1,
        },
        "frozen": {"head_depth": 0, "encoder_steps": 1, "discrepancy_weight": 10.0},
        "office31": {"discrepancy_weight": 10.0},
        "office_home": {"discrepancy_weight": 30.0},
    }
    tuned_on = ON_MNIST
    settings: MCDSettings

    def __init__(self, settings: MCDSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        widths = [self.encoder.width, *[settings.head_width] * settings.head_depth]
        self.hidden = nn.ModuleList([hidden_layers(widths), hidden_layers(widths)])
        usual = self.encoder.backbone.label_head
        self.head = TaskHead(widths[-1], problem.classes, problem.pose, usual)
        self.second_head = perceptron(widths[-1], usual, problem.classes)

    @classmethod
    def objection(cls, settings: MCDSettings) -> str | None:
        return (
            "its two heads must disagree, so they start at random" if settings.text_head else None
        )

    @classmethod
    def plan_stages(cls, settings: MCDSettings, steps: int) -> list[Stage]:
        return [Stage(update=cls.three_turns)]

    def three_turns(self, batch: Batch, optimizer: Optimizer) -> Losses:
        losses, _ = self.objectives(*self.encode_both(batch), batch)
        optimizer.minimise(losses)

        with torch.no_grad():
            features = self.encode_both(batch)
        again, d = self.objectives(*features, batch)
        optimizer.minimise(again | {"discrepancy": -d})

        for _ in range(self.settings.encoder_steps):
            _, d = self.objectives(*self.encode_both(batch), batch)
            optimizer.minimise({"discrepancy": d}, only=[self.encoder])
        return losses | {"discrepancy": d}

    def objectives(self, source: Tensor, target: Tensor, batch: Batch) -> tuple[Losses, Tensor]:
        """The terms of L, and η·d."""
        s, n = self.settings, len(source)
        first, second = (layers(torch.cat([source, target])) for layers in self.hidden)
        logits = torch.stack([self.head(first[n:]).logits, self.second_head(second[n:])])
        log_means = logits.log_softmax(2).logsumexp(1) - math.log(len(target))
        losses = self.task_losses(first[:n], batch.source) | {
            "second_class": F.cross_entropy(self.second_head(second[:n]), batch.source.labels),
            "balance": -s.balance_weight * log_means.mean(1).sum(),
        }
        return losses, s.discrepancy_weight * F.l1_loss(*logits.softmax(2))

    def predict(self, images: Tensor, domain: Literal["source", "target"]) -> Prediction:
        f = self.encoder(images)
        first, second = self.head(self.hidden[0](f)), self.second_head(self.hidden[1](f))
        return Prediction((first.logits + second) / 2, f, first.poses)


def hidden_layers(widths: list[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Dropout(0.5), nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)
