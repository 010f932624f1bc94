"""Long et al., "Learning Transferable Features with Deep Adaptation Networks", ICML 2015.

    L = CE + λ·Σ_layers MMD²(layer(x_s), layer(x_t))

The kernel is a sum of Gaussians exp(−‖a − b‖² / 2σ).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from dabench.hparams import hparam
from dabench.methods.adaptation._alignment import Alignment, AlignmentSettings
from dabench.methods.losses import MMD_SIGMAS, discrepancy, gaussians, squared_distances

MEDIAN_MULTIPLES = tuple(2.0**power for power in range(-3, 2))
FIXED_SIGMAS = {"dsn": MMD_SIGMAS, "domainbed": tuple(10.0**power / 2 for power in range(-3, 4))}


@dataclass(frozen=True)
class DANSettings(AlignmentSettings):
    layers: Literal["features", "dense"] = hparam(
        "features", "aligns the features, or each fully connected layer and the logits"
    )
    kernels: Literal["median", "dsn", "domainbed"] = hparam(
        "median", "five widths around the batch's median distance, or a fixed set"
    )
    estimator: Literal["quadratic", "linear"] = hparam("quadratic", "all pairs, or neighbours")


class DAN(Alignment):
    """Features alike under a multi-kernel MMD (Long et al. 2015)"""

    name = "dan"
    title = "DAN"
    settings: DANSettings

    def layers(self, images: Tensor) -> list[Tensor]:
        if self.settings.layers == "features":
            return super().layers(images)
        hidden, activations = self.encoder.convolve(images), []
        for layer in self.encoder.dense.children():
            hidden = layer(hidden)
            if isinstance(layer, nn.ReLU):
                activations.append(hidden)
        features = self.encoder.neck(hidden)
        if self.settings.bottleneck or not activations:
            activations.append(features)
        return [features, *activations, self.head(features).logits]

    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        distances = squared_distances(torch.cat([a, b]))
        kernel = gaussians(distances, self.sigmas(distances))
        if self.settings.estimator == "linear":
            return linear_discrepancy(kernel, len(a))
        return discrepancy(kernel, len(a))

    def sigmas(self, distances: Tensor) -> Iterable[Tensor | float]:
        if self.settings.kernels != "median":
            return FIXED_SIGMAS[self.settings.kernels]
        rows, columns = torch.triu_indices(
            len(distances), len(distances), 1, device=distances.device
        )
        # Not detached: against a fixed width, the cheapest way to agree is to shrink to nothing.
        median = distances[rows, columns].median().clamp(min=1e-12)
        return [median * multiple for multiple in MEDIAN_MULTIPLES]


def linear_discrepancy(kernel: Tensor, n: int) -> Tensor:
    """The unbiased MMD² from disjoint pairs: k(s, s′) + k(t, t′) − k(s, t′) − k(s′, t)."""
    s = 2 * torch.arange(min(n, len(kernel) - n) // 2, device=kernel.device)
    t = s + n
    return (kernel[s, s + 1] + kernel[t, t + 1] - kernel[s, t + 1] - kernel[s + 1, t]).mean()
