"""Correlation alignment, in its deep form and its original linear one.

Sun and Saenko, "Deep CORAL", ECCV Workshops 2016:
    L = CE + λ·‖C_s − C_t‖²_F / 4d²
Sun, Feng and Saenko, "Return of Frustratingly Easy Domain Adaptation", AAAI 2016:
    X_s ← X_s·(C_s + I)^−½·(C_t + I)^½, then a linear classifier
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dabench.hparams import hparam
from dabench.methods.adaptation._alignment import Alignment, AlignmentSettings
from dabench.methods.adaptation._shallow import Shallow
from dabench.methods.losses import gram_distance


@dataclass(frozen=True)
class CORALSettings(AlignmentSettings):
    form: Literal["domainbed", "paper"] = hparam(
        "domainbed", "mean squared gaps of the means and covariances, or ‖C_s − C_t‖² / 4d²"
    )


class CORAL(Alignment):
    """Features whose covariances agree across domains (Sun and Saenko 2016)"""

    name = "coral"
    title = "Deep CORAL"
    settings: CORALSettings

    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        roots = ((x - x.mean(0)) / (len(x) - 1) ** 0.5 for x in (a, b))  # C = RᵀR
        covariances = gram_distance(*roots) / a.shape[1] ** 2
        if self.settings.form == "paper":
            return covariances / 4
        return covariances + (a.mean(0) - b.mean(0)).square().mean()


class LinearCORAL(Shallow):
    """A source-only network's features, recoloured as the target's (Sun et al. 2016)"""

    name = "coral_linear"
    title = "CORAL"

    def maps(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        identity = torch.eye(len(source)).to(source)
        return _power(source + identity, -0.5) @ _power(target + identity, 0.5), identity


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
