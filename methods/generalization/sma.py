"""Arpit et al., "Ensemble of Averages", NeurIPS 2022: the simple moving average.

The model that is validated and scored is the mean of the weights of every step since a start.
`weight_average: sma` gives this to any method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Settings
from dabench.methods.generalization._average import Average, Mean
from dabench.methods.stage import first_steps


class MovingAverage(Average):
    def add(self, step: int, weights: Sequence[Tensor], loss: Callable[[], float]) -> None:
        if step >= first_steps(self.settings.sma_start, self.steps):
            self.mean().add(weights)

    def mean(self) -> Mean:
        return self.means[0]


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
