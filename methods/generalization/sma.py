"""Arpit et al., "Ensemble of Averages", NeurIPS 2022: the simple moving average.

The model that is validated and scored is the mean of the weights of every step since a start.
`weight_average: sma` gives this to any method.
"""

from dataclasses import dataclass
from typing import Literal

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Settings


@dataclass(frozen=True)
class SMASettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    weight_average: Literal["sma"] = hparam(
        "sma", "scores the mean of the steps' weights", before="none"
    )


class SMA(Method):
    """Source-only training, scored with the mean of its steps' weights (Arpit et al. 2022)"""

    name = "sma"
    title = "SMA"
    settings: SMASettings

    def losses(self, batch: Batch) -> Losses:
        return self.source_losses(batch)
