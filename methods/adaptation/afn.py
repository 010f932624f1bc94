"""Xu et al., "Larger Norm More Transferable", ICCV 2019. This is the stepwise form, SAFN.

    L = CE(p(x_s), y_s) + w·Σ_domains mean(‖f‖ − sg‖f‖ − Δ)² + λ·v·H(p(x_t))

sg stops the gradient. So the middle term always equals 2·w·Δ², and yet its gradient lengthens every
feature vector. Target features tend to be shorter than the source's, and short ones classify badly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from dabench.hparams import LogUniform, Uniform, hparam
from dabench.methods.adaptation._certainty import entropies
from dabench.methods.adaptation._settings import ON_MNIST, RampSettings
from dabench.methods.base import Batch, Losses, Method
from dabench.methods.normalisation import A_NORM, has_norm
from dabench.methods.schedules import ramp


@dataclass(frozen=True)
class AFNSettings(RampSettings):
    norm_weight: float = hparam(0.05, "w, the weight of the norm loss", LogUniform(1e-6, 1), ge=0)
    norm_step: float = hparam(1.0, "Δ, how much longer each feature should be", Uniform(0, 2), ge=0)
    entropy_weight: float = hparam(0.1, "v, the weight of the target's entropy", ge=0)


class AFN(Method):
    """Ever longer feature vectors in both domains (Xu et al. 2019)"""

    name = "afn"
    title = "AFN"
    cost = 2
    adapts_features = True
    presets: ClassVar = {"USPS": {"norm_weight": 0.01, "entropy_weight": 0.3}}
    tuned_on = ON_MNIST
    settings: AFNSettings

    @classmethod
    def needs(cls, settings: AFNSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return {} if has_norm(settings) else A_NORM

    @classmethod
    def objection(cls, settings: AFNSettings) -> str | None:
        if settings.norm_weight and not has_norm(settings):
            return (
                "its features grow for ever without a normalisation layer. Give it a `bottleneck`"
            )
        return None

    def losses(self, batch: Batch) -> Losses:
        s = self.settings
        # Ordinary dropout keeps a vector's mean. With this factor it keeps the vector's length.
        source, target = (f * (1 - s.dropout) ** 0.5 for f in self.encode_both(batch))
        entropy = entropies(self.head(target).logits).mean()
        return self.task_losses(source, batch.source) | {
            "norm": s.norm_weight
            * (norm_loss(source, s.norm_step) + norm_loss(target, s.norm_step)),
            "entropy": s.entropy_weight * ramp(batch.progress, s.ramp) * entropy,
            "source_length": source.detach().norm(dim=1).mean(),
            "target_length": target.detach().norm(dim=1).mean(),
        }


def norm_loss(features: Tensor, step: float) -> Tensor:
    lengths = features.norm(dim=1)
    return (lengths - lengths.detach() - step).square().mean()
