"""Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021.

For each test batch: normalise by the batch's own statistics, predict, and then take one step on

    L = mean H(p)

Only the scales and shifts of the normalisation layers move.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from torch import Tensor

from dabench.hparams import Around, hparam
from dabench.methods.adaptation._certainty import entropies
from dabench.methods.networks.heads import Prediction
from dabench.methods.normalisation import (
    A_NORM,
    ALL_NORMS,
    follow_batch,
    has_trainable_norm,
    movable_norms,
    norms_in,
)
from dabench.methods.online import OnlineMethod, OnlineSettings
from dabench.methods.optimizer import Group, Optimizer

LEAST_MOMENTUM = 0.05  # the kept statistics forget old batches, because the weights keep moving


@dataclass(frozen=True)
class TentSettings(OnlineSettings):
    test_optimizer: Literal["adam", "sgd"] = hparam("adam", "at test time; momentum is 0.9")
    test_lr: float = hparam(1e-3, "its rate; 0 uses batch statistics alone", Around(10), ge=0)


class Tent(OnlineMethod):
    """Normalisation layers that lower the entropy of each test batch (Wang et al. 2021)"""

    name = "tent"
    title = "Tent"
    settings: TentSettings

    @classmethod
    def needs(cls, settings: TentSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return {} if has_trainable_norm(settings) else A_NORM

    @classmethod
    def takes_target_statistics(cls, settings: TentSettings) -> bool:
        return True

    @classmethod
    def objection(cls, settings: TentSettings) -> str | None:
        if not has_trainable_norm(settings):
            return "it trains normalisation layers, and none can move. Give it a `bottleneck`"
        return None

    def predict_online(self, batches: Iterator[Tensor]) -> Iterator[Prediction]:
        s = self.settings
        moving = [p for p in norms_in(self.encoder, ALL_NORMS).parameters() if p.requires_grad]
        self.requires_grad_(False)
        for parameter in moving:
            parameter.requires_grad = True
        group = Group(moving, s.test_lr, weight_decay=0.0)
        optimizer = Optimizer([group], replace(s, optimizer=s.test_optimizer))
        norms = movable_norms(self.encoder, s)
        for count, images in enumerate(batches, 1):
            follow_batch(norms, images, momentum=max(1 / count, LEAST_MOMENTUM))
            yield (prediction := self.predict(images, "target"))
            optimizer.minimise({"entropy": entropies(prediction.logits).mean()})
