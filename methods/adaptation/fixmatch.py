"""Sohn et al., "FixMatch", NeurIPS 2020, with the target as the unlabelled set.

    q = p(weak(x_t)), without a gradient
    L = CE(p(x_s), y_s) + w·mean(1[max q > τ]·CE(p(strong(x_t)), argmax q))

The weak view is the trial's own augmentation. The mean is over the whole batch, so the term starts
small and grows with the share of confident images.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor

from dabench.hparams import Uniform, hparam
from dabench.methods.adaptation._settings import ON_MNIST, RampSettings
from dabench.methods.base import Batch, Losses, Method
from dabench.methods.normalisation import statistics_held
from dabench.methods.schedules import ramp
from dabench.methods.stage import SourceStage, Stage, first_steps


@dataclass(frozen=True)
class FixMatchSettings(RampSettings):
    consistency_weight: float = hparam(
        1.0, "w, the weight of the target's loss", Uniform(0, 1), ge=0
    )
    confidence: float = hparam(
        0.9, "τ, above which a prediction becomes a label", Uniform(0.7, 0.99), ge=0, lt=1
    )
    warm_up: float = hparam(0.3, "share of the steps with the task loss alone", ge=0, lt=1)


class FixMatch(Method):
    """Confident predictions become labels for strongly augmented images (Sohn et al. 2020)"""

    name = "fixmatch"
    title = "FixMatch"
    version = 3
    cost = 3
    needs_pixels = True
    presets: ClassVar = {
        "Check": {"confidence": 0.0},  # no prediction becomes confident in six steps
        "USPS": {"confidence": 0.99, "consistency_weight": 0.3},
    }
    tuned_on = ON_MNIST
    settings: FixMatchSettings

    @classmethod
    def plan_stages(cls, settings: FixMatchSettings, steps: int) -> list[Stage]:
        source = SourceStage(first_steps(settings.warm_up, steps))
        return [source, Stage(target_views=("strong",))]

    def losses(self, batch: Batch) -> Losses:
        s = self.settings
        source, weak = self.encode_both(batch)
        # Distorted images would spoil the stored statistics.
        with statistics_held(self.encoder), self.source_norms.target_pass():
            strong = self.encoder(*batch.target_views)
        loss, share = consistency(self.head(weak).logits, self.head(strong).logits, s.confidence)
        losses = {
            "consistency": s.consistency_weight * ramp(batch.progress, s.ramp) * loss,
            "confident_share": share,
        }
        return self.task_losses(source, batch.source) | losses


def consistency(weak: Tensor, strong: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """The loss for these two views' logits, and the share of images that count in it."""
    confidences, labels = weak.detach().softmax(1).max(1)
    counted = (confidences > threshold).float()
    return (counted * F.cross_entropy(strong, labels, reduction="none")).mean(), counted.mean()
