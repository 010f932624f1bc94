"""Arjovsky et al., "Invariant Risk Minimization", 2019.

    L = mean L_e + λ·mean g_e², where g_e = d/da CE(a·logits) at a = 1 on source e

The product of g_e on two halves of the batch estimates g_e² without bias, and may be negative.
"""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from dabench.methods.batch import Labelled
from dabench.methods.generalization._penalty import Penalised


class IRM(Penalised):
    """Features on which one classifier is the best in every source (Arjovsky et al. 2019)"""

    name = "irm"
    title = "IRM"
    # With λ = 100, the short trials on frozen features do not even fit their sources.
    presets: ClassVar = {"frozen": {"penalty_weight": 1.0}}
    tuned_on: ClassVar = {"office31/amazon": "all of Amazon, on frozen features"}

    def penalty(self, features: Sequence[Tensor], sources: Sequence[Labelled]) -> Tensor:
        pairs = zip(features, sources, strict=True)
        return torch.stack([squared_slope(self.head(f).logits, s.labels) for f, s in pairs]).mean()


def squared_slope(logits: Tensor, labels: Tensor) -> Tensor:
    """Each image's g is Σ p_k·z_k − z_y, so no second derivative is needed."""
    slopes = (logits.softmax(1) * logits).sum(1) - logits.gather(1, labels[:, None])[:, 0]
    return slopes[::2].mean() * slopes[1::2].mean()
