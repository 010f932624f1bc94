"""Each class is a Gaussian in the target's frozen features, fitted by expectation maximisation.

    z(x) ∝ p(x) · N(f(x); μ, Σ)^γ

μ is a class's z-weighted mean, and Σ the covariance about those means, which all classes share.
The parent's p stands in for the classes' shares, so a class may be rare or missing.
"""

import torch
from torch import Tensor

from dabench.methods.composite._base import Composite, Evidence

GAMMA = 0.3  # the features' dimensions are far from independent evidence
SHRINKAGE = 3  # this many times the mean variance is added to each variance
ROUNDS = 5


class ClassMeans(Composite):
    """A row's probabilities, refined by the classes' means in the target's features"""

    name = "class_means"
    title = "Class means"
    needs_features = True
    needs_closed_set = True
    slopes: Tensor
    offsets: Tensor

    def fit(self, target: Evidence) -> None:
        centre = target.features.mean(0)
        features, z = target.features - centre, target.logits.exp()
        for _ in range(ROUNDS):
            sizes = z.sum(0)[:, None]
            means = z.T @ features / (sizes + 1)  # one more image at the centre, for an empty class
            covariance = (features.T @ features - (means * (sizes + 2)).T @ means) / len(features)
            ridge = (SHRINKAGE * covariance.diagonal().mean()).clamp(min=1e-6)
            inverse = torch.linalg.inv(covariance + ridge * torch.eye(len(covariance)))
            self.register_buffer("slopes", GAMMA * means @ inverse)
            self.register_buffer("offsets", -(self.slopes * (centre + means / 2)).sum(1))
            z = self(target.logits, target.features).softmax(1)

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        return logits + features @ self.slopes.T + self.offsets
