"""Cha et al., "SWAD: Domain Generalization by Seeking Flat Minima", NeurIPS 2021.

Training is cut into intervals, and each ends with the source validation loss of the live weights.
The model is the mean of the weights of every step in the valley of that loss. The valley
    starts at the first loss that the next two do not beat, and
    stops before the first six losses in a row above r times the mean of those three.
`weight_average: swad` gives this to any method.
"""

from dataclasses import dataclass
from typing import Literal

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Settings


@dataclass(frozen=True)
class SWADSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    weight_average: Literal["swad"] = hparam(
        "swad", "scores the mean of the steps' weights", before="none"
    )


class SWAD(Method):
    """Source-only training, averaged while the validation loss is low (Cha et al. 2021)"""

    name = "swad"
    title = "SWAD"
    cost = 1.2
    settings: SWADSettings

    def losses(self, batch: Batch) -> Losses:
        return self.source_losses(batch)
