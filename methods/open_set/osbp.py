"""Saito et al., "Open Set Domain Adaptation by Backpropagation", ECCV 2018.

    L = CE(C(f(x_s)), y_s) − t log v − (1 − t) log(1 − v),    v = C(R(f(x_t)))_unknown,  t = ½

The head C has one more output, `unknown`, and learns to give it the probability t for every target
image. R reverses the gradient, so the features learn to move v away from t: towards a known class,
or towards `unknown`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Problem, Settings
from dabench.methods.losses import reverse_gradient
from dabench.methods.networks.heads import TaskHead


@dataclass(frozen=True)
class OSBPSettings(Settings):
    setting: Literal["da"] = hparam("da", "it sees unlabelled target images")
    boundary: float = hparam(0.5, "t, the head's aim for `unknown` on the target", gt=0, lt=1)


class OSBP(Method):
    """Open-set adaptation: the features decide between known and unknown (Saito et al. 2018)"""

    name = "osbp"
    title = "OSBP"
    cost = 2
    adapts_features = True
    answers_unknown = True
    settings: OSBPSettings

    def __init__(self, settings: OSBPSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        hidden = self.encoder.backbone.label_head
        self.head = TaskHead(self.encoder.width, problem.classes + 1, problem.pose, hidden)

    @classmethod
    def needs(cls, settings: OSBPSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return {"passes": "separate"} | ({"beta1": 0.5} if "frozen" in scopes else {})

    def losses(self, batch: Batch) -> Losses:
        source, target = self.encode_both(batch)
        logits = self.head(reverse_gradient(target)).logits.float()
        log_odds = logits[:, -1] - logits[:, :-1].logsumexp(1)  # of v; finite even if v rounds to 1
        aim = torch.full_like(log_odds, self.settings.boundary)
        boundary = F.binary_cross_entropy_with_logits(log_odds, aim)
        return self.task_losses(source, batch.source) | {"boundary": boundary}
