"""Karmanov et al., "Efficient Test-Time Adaptation of Vision-Language Models", CVPR 2024.

Two caches keep, for each zero-shot class, the test images of lowest entropy so far:

    z = 100·f·t + α·Σ_pos exp(−β·(1 − f·c))·onehot(c) − α'·Σ_neg exp(−(1 − f·c))·[p(c) > 0.03]

The negative cache takes only images of middling entropy. An image enters before it is scored.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import Uniform, hparam
from dabench.methods.adaptation._certainty import entropies
from dabench.methods.base import Problem
from dabench.methods.networks.heads import Prediction
from dabench.methods.networks.text_head import in_float32
from dabench.methods.online import OnlineMethod, OnlineSettings
from dabench.methods.vision_language._base import Untrained

POSITIVE_SHOTS, NEGATIVE_SHOTS = 3, 2
MIDDLING = 0.2, 0.5  # of the entropy in nats, over log₂ of the classes
PLAUSIBLE = 0.03


@dataclass(frozen=True)
class TDASettings(OnlineSettings):
    positive_weight: float = hparam(2.0, "α, the positive cache's weight", Uniform(1, 5), ge=0)
    sharpness: float = hparam(5.0, "β, how fast its votes fade with distance", ge=0)
    negative_weight: float = hparam(0.117, "α', the negative cache's weight", ge=0)


class TDA(Untrained, OnlineMethod):
    """Zero-shot, corrected by caches of earlier test images (Karmanov et al. 2024)"""

    name = "tda"
    title = "TDA"
    settings: TDASettings

    def __init__(self, settings: TDASettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.positive = Cache(problem.classes, POSITIVE_SHOTS, self.encoder.width)
        self.negative = Cache(problem.classes, NEGATIVE_SHOTS, self.encoder.width)

    def predict(self, images: Tensor, domain: Literal["source", "target"]) -> Prediction:
        f = self.embed(images)
        return Prediction(self.head(f).logits + self.votes(f), f)

    @torch.no_grad()
    def predict_online(self, batches: Iterator[Tensor]) -> Iterator[Prediction]:
        classes = self.problem.classes
        for images in batches:
            f = self.embed(images)
            logits = self.head(f).logits
            labels, entropy = logits.argmax(1, keepdim=True), entropies(logits)
            low, high = (share * math.log2(classes) for share in MIDDLING)
            if_middling = entropy.where((low < entropy) & (entropy < high), math.inf)
            best, plausible = F.one_hot(labels[:, 0], classes), logits.softmax(1) > PLAUSIBLE
            for i in range(len(f)):
                self.positive.offer(f[i], labels[i], entropy[i], best[i])
                self.negative.offer(f[i], labels[i], if_middling[i], plausible[i])
                logits[i] += self.votes(f[i : i + 1])[0]
            yield Prediction(logits, f)

    def votes(self, f: Tensor) -> Tensor:
        s = self.settings
        with in_float32(f):
            against = s.negative_weight * self.negative(f, sharpness=1)
            return s.positive_weight * self.positive(f, s.sharpness) - against


class Cache(nn.Module):
    """A few slots per class. An empty one has no votes, and an infinite entropy."""

    def __init__(self, classes: int, shots: int, width: int) -> None:
        super().__init__()
        self.shots = shots
        self.images = nn.Buffer(torch.zeros(classes * shots, width))
        self.votes = nn.Buffer(torch.zeros(classes * shots, classes))
        self.entropies = nn.Buffer(torch.full((classes * shots,), math.inf))

    def offer(self, f: Tensor, label: Tensor, entropy: Tensor, votes: Tensor) -> None:
        """The image takes the slot of its class's least certain one, if it is more certain."""
        worst, shot = self.entropies.view(-1, self.shots)[label].max(1)
        slot = label * self.shots + shot
        for held, new in (self.images, f), (self.votes, votes), (self.entropies, entropy):
            held[slot] = torch.where(entropy < worst, new.to(held.dtype), held[slot])

    def forward(self, f: Tensor, sharpness: float) -> Tensor:
        return (-sharpness * (1 - f @ self.images.T)).exp() @ self.votes
