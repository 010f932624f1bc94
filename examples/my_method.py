"""Entropy minimisation (Grandvalet and Bengio 2004): be confident about the target.

L = CE(p(x_s), y_s) + λ·H(p(x_t))
"""

from dataclasses import dataclass
from typing import Literal

from dabench.hparams import LogUniform, hparam
from dabench.methods import Batch, Losses, Method, Settings


@dataclass(frozen=True)
class MinEntropySettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    entropy_weight: float = hparam(0.3, "the value that λ rises to", LogUniform(0.03, 1), ge=0)


class MinEntropy(Method):
    """Confident predictions for the target"""

    name = "min_entropy"
    settings: MinEntropySettings

    def losses(self, batch: Batch) -> Losses:
        source, target = self.encode_both(batch)
        log_p = self.head(target).logits.log_softmax(1)
        entropy = -(log_p.exp() * log_p).sum(1).mean()
        weight = self.settings.entropy_weight * batch.progress
        return self.task_losses(source, batch.source) | {"entropy": weight * entropy}
