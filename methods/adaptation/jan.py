"""Long et al., "Deep Transfer Learning with Joint Adaptation Networks", ICML 2017.

    L = CE(p(x_s), y_s) + λ·w·MMD²(source, target),  under the kernel k_f(f, f′)·k_p(p, p′)

The product of kernels compares the joint distribution of features and predictions. The gradient
flows through both. The estimate is unbiased, so it can be negative.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from dabench.hparams import Uniform, hparam
from dabench.methods.adaptation._settings import ON_MNIST, RampSettings
from dabench.methods.base import Batch, Losses, Method
from dabench.methods.losses import gaussians, squared_distances
from dabench.methods.schedules import ramp

FEATURE_VARIANCES = (1 / 8, 1 / 4, 1 / 2, 1, 2)  # as multiples of the mean squared distance
PREDICTION_VARIANCE = 0.92**2


@dataclass(frozen=True)
class JANSettings(RampSettings):
    jmmd_weight: float = hparam(1.0, "w, the weight of the joint MMD", Uniform(0, 1), ge=0)


class JAN(Method):
    """MMD between the joint distributions of features and predictions (Long et al. 2017)"""

    name = "jan"
    title = "JAN"
    cost = 2
    adapts_features = True
    tuned_on = ON_MNIST
    settings: JANSettings

    def losses(self, batch: Batch) -> Losses:
        source, target = self.encode_both(batch)
        f = torch.cat([source, target])
        distances = squared_distances(f)
        scale = distances.detach().mean().clamp(min=1e-12)
        k_f = gaussians(distances, [share * scale for share in FEATURE_VARIANCES])
        k_p = gaussians(squared_distances(self.head(f).logits.softmax(1)), [PREDICTION_VARIANCE])
        weight = self.settings.jmmd_weight * ramp(batch.progress, self.settings.ramp)
        jmmd = unbiased_discrepancy(k_f * k_p, len(source))
        return self.task_losses(source, batch.source) | {"jmmd": weight * jmmd}


def unbiased_discrepancy(kernel: Tensor, n: int) -> Tensor:
    """MMD² between a kernel matrix's first n points and its others. No point pairs with itself."""
    source, target = (
        (block.sum() - block.diagonal().sum()) / (len(block) * (len(block) - 1))
        for block in (kernel[:n, :n], kernel[n:, n:])
    )
    return source + target - 2 * kernel[:n, n:].mean()
