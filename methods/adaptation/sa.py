"""Fernando et al., "Unsupervised Visual Domain Adaptation Using Subspace Alignment", ICCV 2013.

With P_s and P_t each domain's first d principal directions, a linear classifier is trained on
X_s·P_s·P_sᵀ·P_t and applied to X_t·P_t.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from dabench.hparams import OneOf, hparam
from dabench.methods.adaptation._shallow import Shallow, ShallowSettings


@dataclass(frozen=True)
class SASettings(ShallowSettings):
    dimensions: int = hparam(60, "d, the size of the subspaces", OneOf(tuple(range(2, 61))), ge=1)


class SA(Shallow):
    """A source-only network's features, with their subspaces aligned (Fernando et al. 2013)"""

    name = "sa"
    title = "SA"
    settings: SASettings

    def maps(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        d = self.settings.dimensions
        p_s, p_t = (torch.linalg.eigh(c).eigenvectors[:, -d:] for c in (source, target))
        return p_s @ (p_s.T @ p_t), p_t
