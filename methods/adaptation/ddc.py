"""Tzeng et al., "Deep Domain Confusion: Maximizing for Domain Invariance", 2014.

L = CE + λ·‖mean f(x_s) − mean f(x_t)‖²
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from dabench.hparams import Around, hparam
from dabench.methods.adaptation._alignment import Alignment, AlignmentSettings
from dabench.methods.adaptation._settings import ON_DSLR, ON_MNIST, wants_norm_per_domain


@dataclass(frozen=True)
class DDCSettings(AlignmentSettings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    # The distance is a sum over features. Between two batches of one domain it is already far
    # larger than the cross-entropy, so the paper's 0.25 mainly shrinks the features.
    distance_weight: float = hparam(0.01, "λ", Around(10), ge=0)


class DDC(Alignment):
    """Features whose means agree across domains (Tzeng et al. 2014)"""

    name = "ddc"
    title = "DDC"
    tuned_on = ON_MNIST | ON_DSLR
    settings: DDCSettings

    @classmethod
    def needs(cls, settings: DDCSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return {"passes": "separate"} if wants_norm_per_domain(scopes) else {}

    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        return (a.mean(0) - b.mean(0)).square().sum()
