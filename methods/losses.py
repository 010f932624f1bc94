"""Loss terms that several methods share."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# The DSN paper's kernels, exp(−‖a − b‖² / 2σ).
MMD_SIGMAS = (*(10.0**power for power in range(-6, 7)), 5, 15, 20, 25, 30, 35)


class _ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, factor: Tensor | float) -> Tensor:
        context.factor = factor
        return features.view_as(features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.factor * gradient, None


def reverse_gradient(features: Tensor, factor: Tensor | float = 1.0) -> Tensor:
    """The identity, whose gradient is multiplied by −factor."""
    return _ReverseGradient.apply(features, factor)


def domain_loss(logits: Tensor, sources: int) -> Tensor:
    """Cross-entropy of telling the first `sources` rows (0) from the target's (1).

    Each side counts for half, however many source domains fill the batch.
    """
    return (F.softplus(logits[:sources]).mean() + F.softplus(-logits[sources:]).mean()) / 2


def confusion_loss(logits: Tensor) -> Tensor:
    """Cross-entropy of a domain classifier's answers against one half: −½ log D − ½ log(1 − D)."""
    return (F.softplus(logits) + F.softplus(-logits)).mean() / 2


def mmd(source: Tensor, target: Tensor, sigmas: Iterable[float] = MMD_SIGMAS) -> Tensor:
    """The biased squared maximum mean discrepancy, under the kernel Σ exp(−‖a − b‖² / 2σ)."""
    distances = squared_distances(torch.cat([source, target]))
    return discrepancy(gaussians(distances, sigmas), len(source))


def squared_distances(rows: Tensor) -> Tensor:
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    with torch.autocast(rows.device.type, enabled=False):
        products = rows @ rows.T
    # Norms from the same product keep the diagonal at exactly 0, which the narrow kernels need.
    norms = products.diagonal()
    return (norms[:, None] + norms[None] - 2 * products).clamp(min=0)


def gaussians(distances: Tensor, sigmas: Iterable[Tensor | float]) -> Tensor:
    return torch.stack([torch.exp(-distances / (2 * sigma)) for sigma in sigmas]).sum(0)


def discrepancy(kernel: Tensor, n: int) -> Tensor:
    """The biased MMD² between a kernel matrix's first n points and its others."""
    return kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()


def gram_distance(a: Tensor, b: Tensor) -> Tensor:
    """‖AᵀA − BᵀB‖²_F, from AAᵀ and BBᵀ, which are smaller: a batch has few rows."""
    a, b = (rows.to(torch.promote_types(rows.dtype, torch.float32)) for rows in (a, b))
    with torch.autocast(a.device.type, enabled=False):
        return (a @ a.T).square().sum() + (b @ b.T).square().sum() - 2 * (a @ b.T).square().sum()


def log_pose_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    """ξ·log(1 − |q·q̂|) of unit quaternions, with DSN's ξ, kept finite where they agree."""
    agreement = (predicted * truth).sum(1).abs().clamp(max=1)
    return 0.125 * torch.log(1 - agreement + 1e-4).mean()


def linear_pose_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    """2·(1 − |q·q̂|). The logarithm pulls hardest on poses that are already right; this does not."""
    return 2 * (1 - (predicted * truth).sum(1).abs()).mean()
