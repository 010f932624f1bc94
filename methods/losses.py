"""Loss terms that several methods share."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# The DSN paper's kernels, exp(−‖a − b‖² / 2σ).
MMD_SIGMAS = (*(10.0**power for power in range(-6, 7)), 5, 15, 20, 25, 30, 35)


class _ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, factor: float) -> Tensor:
        context.factor = factor
        return features.view_as(features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.factor * gradient, None


def reverse_gradient(features: Tensor, factor: float = 1.0) -> Tensor:
    """The identity, whose gradient is multiplied by −factor."""
    return _ReverseGradient.apply(features, factor)


def domain_loss(logits: Tensor, sources: int) -> Tensor:
    """Cross-entropy of telling the first `sources` rows (0) from the target's (1).

    Each side counts for half, however many source domains fill the batch.
    """
    return (F.softplus(logits[:sources]).mean() + F.softplus(-logits[sources:]).mean()) / 2


def mmd(source: Tensor, target: Tensor) -> Tensor:
    """The biased squared maximum mean discrepancy, under a sum of Gaussian kernels."""
    both = torch.cat([source, target]).float()
    with torch.autocast(both.device.type, enabled=False):
        products = both @ both.T
    # Norms from the same product keep the diagonal at exactly 0, which the narrow kernels need.
    norms = products.diagonal()
    distances = (norms[:, None] + norms[None] - 2 * products).clamp(min=0)
    kernel = torch.stack([torch.exp(-distances / (2 * sigma)) for sigma in MMD_SIGMAS]).sum(0)
    n = len(source)
    return kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()


def pose_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    """log(1 − |q·q̂|) of unit quaternions, kept finite where they agree."""
    agreement = (predicted * truth).sum(1).abs().clamp(max=1)
    return torch.log(1 - agreement + 1e-4).mean()
