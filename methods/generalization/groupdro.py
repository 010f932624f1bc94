"""Sagawa et al., "Distributionally Robust Neural Networks for Group Shifts", ICLR 2020.

With L_e the loss on source e, each step does:
    q_e ← q_e·exp(η·L_e), normalised
    L = Σ q_e·L_e
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from dabench.hparams import LogUniform, hparam
from dabench.methods.base import Batch, Losses, Method, Problem, Settings


@dataclass(frozen=True)
class GroupDROSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    eta: float = hparam(0.01, "η, the step size of the weights q", LogUniform(1e-3, 0.1), ge=0)


class GroupDRO(Method):
    """More weight for the sources whose loss stays high (Sagawa et al. 2020)"""

    name = "groupdro"
    title = "GroupDRO"
    settings: GroupDROSettings

    def __init__(self, settings: GroupDROSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        # q is the softmax of these. A product of many factors could overflow, or stick at 0.
        self.q_logits = nn.Buffer(torch.zeros(problem.sources))

    @classmethod
    def fewest_sources(cls, settings: GroupDROSettings) -> int:
        return 2

    def losses(self, batch: Batch) -> Losses:
        [features] = self.encode(batch.source.images)
        by_source = [*map(self.task_losses, features.chunk(batch.source_domains), batch.sources)]
        risks = {name: torch.stack([own[name] for own in by_source]) for name in by_source[0]}
        self.q_logits.add_(self.settings.eta * risks["class"].detach())
        q = self.q_logits.softmax(0)
        return {name: (q * risk).sum() for name, risk in risks.items()} | {"largest_q": q.max()}
