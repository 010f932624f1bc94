"""Grandvalet and Bengio, "Semi-supervised Learning by Entropy Minimization", NIPS 2004.

    L = CE(p(x_s), y_s) + λ·w·H(p(x_t))

Nothing keeps the classes apart: one class for every target image also has an entropy of 0.
"""

from dataclasses import dataclass

from dabench.hparams import Uniform, hparam
from dabench.methods.adaptation._certainty import entropies
from dabench.methods.adaptation._settings import ON_MNIST, RampSettings
from dabench.methods.base import Batch, Losses, Method
from dabench.methods.schedules import ramp


@dataclass(frozen=True)
class EntropyMinSettings(RampSettings):
    entropy_weight: float = hparam(0.1, "w, the weight of the entropy", Uniform(0, 1), ge=0)


class EntropyMin(Method):
    """Confident predictions for the target (Grandvalet and Bengio 2004)"""

    name = "entropy_min"
    title = "Entropy minimisation"
    cost = 2
    tuned_on = ON_MNIST
    settings: EntropyMinSettings

    def losses(self, batch: Batch) -> Losses:
        source, target = self.encode_both(batch)
        weight = self.settings.entropy_weight * ramp(batch.progress, self.settings.ramp)
        entropy = entropies(self.head(target).logits).mean()
        return self.task_losses(source, batch.source) | {"entropy": weight * entropy}
