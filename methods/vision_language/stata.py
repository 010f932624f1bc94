"""Zanella et al., "Realistic Test-Time Adaptation of Vision-Language Models", CVPR 2025.

A Gaussian per class is fitted to the target, and anchored to the text. With ŷ the zero-shot
probabilities, and W the cosines from each image to its n nearest others:

    z_ik ∝ ŷ_ik · exp(log N(f_i; μ_k, v_k) / 50 + [(W + Wᵀ)·z]_ik / 2n)
    μ_k ∝ β_k·m_k + (1 − β_k)·t_k,    v_k = β_k·s_k + (1 − β_k)·(v⁰ + (t_k − μ_k)²)

m_k and s_k are the images' mean and variance under z, and v⁰ their variance about the text under ŷ.
β_k = N_k / (N_k + α), where N_k images have k as their best class. So a missing class stays put.

`predict` is the last update of z. A new image gets its neighbours among those that were fitted.
"""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import hparam
from dabench.methods.base import Problem, Settings
from dabench.methods.batch import Data
from dabench.methods.networks.heads import Prediction
from dabench.methods.networks.text_head import TextClassifier, in_float32
from dabench.methods.stage import Stage
from dabench.methods.vision_language._base import Untrained

ROUNDS, UPDATES = 10, 5  # of the Gaussians, and of z in between
TEMPERATURE = 50
SAME_IMAGE = 1 - 1e-5  # a cosine above this is an image's with itself
TINY = 1e-12


@dataclass(frozen=True)
class StatASettings(Settings):
    setting: Literal["source_free"] = hparam("source_free", "the text, then the target alone")
    anchor: float = hparam(1.0, "α, how many images the text counts for in each class", gt=0)
    neighbours: int = hparam(3, "n, the images that each image is linked to", ge=1, le=100)


class StatA(Untrained):
    """Gaussians that fit the target, anchored to the text (Zanella et al. 2025)"""

    name = "stata"
    title = "StatA"
    source_validates = False
    settings: StatASettings

    def __init__(self, settings: StatASettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        images, classes, width = problem.target_images, problem.classes, self.encoder.width
        self.means = nn.Buffer(torch.zeros(classes, width))
        self.variances = nn.Buffer(torch.ones(classes, width))
        self.fitted = nn.Buffer(torch.zeros(images, width))
        self.z = nn.Buffer(torch.zeros(images, classes))
        # Per fitted image, a cosine that only its nearest neighbours exceed.
        self.reach = nn.Buffer(torch.ones(images))

    @classmethod
    def plan_stages(cls, settings: StatASettings, steps: int) -> list[Stage]:
        return [Stage(0, sees="source"), Stage(update=cls.rest, begin=cls.fit)]

    def predict(self, images: Tensor, domain: Literal["source", "target"]) -> Prediction:
        f = self.embed(images)
        logits = self.head(f).logits
        if domain == "target":
            with in_float32(f):
                n, cosines = self.settings.neighbours, self.cosines(f)
                own = torch.zeros_like(cosines).scatter(1, cosines.topk(n).indices, 1.0)
                links = cosines[:, : len(self.z)]
                links = links * (own[:, : len(self.z)] + (links > self.reach))
                logits = logits + self.likelihoods(f) + links @ self.z / (2 * n)
        return Prediction(logits, f)

    @torch.no_grad()
    def fit(self, data: Data) -> None:
        self.eval()
        f = self.fitted.copy_(torch.cat([self.embed(images) for images in data.target()]))
        assert isinstance(self.head.classifier, TextClassifier)
        text, logits = self.head.classifier.directions, self.head(f).logits
        with in_float32(f):
            weights, nearest = self.link(f)
            z = logits.softmax(1)
            about_text = _squares(f, z, text).sum(0) / len(f)
            self.means.copy_(text)
            self.variances.copy_(about_text.clamp(min=TINY))
            for update in range(1, (ROUNDS + 1) * UPDATES):
                linked = _both_ways(weights, nearest, z) / (2 * self.settings.neighbours)
                z = (logits + self.likelihoods(f) + linked).softmax(1)
                if update % UPDATES == 0:
                    self.move_gaussians(f, z, text, about_text)
        self.z.copy_(z)

    def move_gaussians(self, f: Tensor, z: Tensor, text: Tensor, about_text: Tensor) -> None:
        counts = F.one_hot(z.argmax(1), len(text)).sum(0)[:, None]
        beta = counts / (counts + self.settings.anchor)
        means = self.means.copy_(F.normalize(beta * F.normalize(z.T @ f) + (1 - beta) * text))
        own = _squares(f, z, means) / z.sum(0)[:, None].clamp(min=TINY)
        anchored = about_text + (text - means) ** 2
        self.variances.copy_((beta * own + (1 - beta) * anchored).clamp(min=TINY))

    def likelihoods(self, f: Tensor) -> Tensor:
        means, v = self.means, self.variances
        distances = f**2 @ (1 / v).T - 2 * f @ (means / v).T + (means**2 / v).sum(1)
        return -(distances + v.log().sum(1)) / (2 * TEMPERATURE)

    def link(self, f: Tensor) -> tuple[Tensor, Tensor]:
        """Each fitted image's cosines with its nearest others, and their rows."""
        n = self.settings.neighbours
        tops = [self.cosines(batch).topk(n + 1) for batch in f.split(1024)]
        cosines, rows = (torch.cat(column) for column in zip(*tops, strict=True))
        self.reach.copy_(cosines[:, -2:].mean(1))
        return cosines[:, :n], rows[:, :n].clamp(max=len(f) - 1)

    def cosines(self, f: Tensor) -> Tensor:
        """With the fitted images, but 0 with itself. More zeros follow, in case they are few."""
        cosines = F.pad((f @ self.fitted.T).clamp(min=0), (0, self.settings.neighbours + 1))
        best, row = cosines.max(1, keepdim=True)
        return cosines.scatter(1, row, best * (best < SAME_IMAGE))


def _both_ways(weights: Tensor, nearest: Tensor, z: Tensor) -> Tensor:
    """(W + Wᵀ)·z, where row i of W has `weights[i]` in the columns `nearest[i]`."""
    outgoing = (weights[..., None] * z[nearest]).sum(1)
    return outgoing.index_add(0, nearest.flatten(), (weights[..., None] * z[:, None]).flatten(0, 1))


def _squares(f: Tensor, z: Tensor, centres: Tensor) -> Tensor:
    """Σ_i z_ik·(f_i − c_k)², per class and dimension."""
    return z.T @ f**2 - 2 * centres * (z.T @ f) + centres**2 * z.sum(0)[:, None]
