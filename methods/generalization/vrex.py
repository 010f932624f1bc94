"""Krueger et al., "Out-of-Distribution Generalization via Risk Extrapolation", ICML 2021.

L = mean L_e + λ·Var(L_e), where L_e is the loss on source e
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dabench.hparams import LogUniform, hparam
from dabench.methods.batch import Labelled
from dabench.methods.generalization._penalty import Penalised, PenaltySettings


@dataclass(frozen=True)
class VRExSettings(PenaltySettings):
    penalty_weight: float = hparam(10.0, "λ after the warm-up", LogUniform(0.1, 1e5), ge=0)


class VREx(Penalised):
    """A loss that is equally low in every source (Krueger et al. 2021)"""

    name = "vrex"
    title = "V-REx"
    settings: VRExSettings

    def penalty(self, features: Sequence[Tensor], sources: Sequence[Labelled]) -> Tensor:
        risks = [losses["class"] for losses in map(self.task_losses, features, sources)]
        return torch.stack(risks).var(correction=0)
