"""Cha et al., "SWAD: Domain Generalization by Seeking Flat Minima", NeurIPS 2021.

Training is cut into intervals, and each ends with the source validation loss of the live weights.
The model is the mean of the weights of every step in the valley of that loss. The valley
    starts at the first loss that the next two do not beat, and
    stops before the first six losses in a row above r times the mean of those three.
`weight_average: swad` gives this to any method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from torch import Tensor

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Settings
from dabench.methods.generalization._average import Average, Mean

TO_START, TO_STOP = 3, 6  # the paper's N_s and N_e


class ValleyAverage(Average):
    """`means` holds the valley so far, each interval that may still join it, and the open one."""

    def clear(self) -> None:
        super().clear()
        self.means.append(Mean())

    def add(self, step: int, weights: Sequence[Tensor], loss: Callable[[], float]) -> None:
        if len(self.means) == 1:  # the valley has stopped
            return
        self.means[-1].add(weights)
        intervals = min(self.settings.swad_intervals, self.steps)
        if (step + 1) * intervals // self.steps > len(self.losses):
            self.losses.append(loss())
            self.close_interval()

    def close_interval(self) -> None:
        valley, *waiting = self.means
        if (threshold := self.threshold()) is None:
            waiting = waiting[-(TO_START - 1) :]
        else:
            while waiting and min(self.losses[-len(waiting) :]) <= threshold:
                joining = waiting.pop(0)
                valley.add(joining.weights, joining.count)
        self.means = [valley] if len(waiting) == TO_STOP else [valley, *waiting, Mean()]

    def threshold(self) -> float | None:
        """None until the valley starts."""
        runs = (self.losses[i : i + TO_START] for i in range(len(self.losses) - TO_START + 1))
        first = next((run for run in runs if run[0] == min(run)), None)
        return None if first is None else self.settings.swad_tolerance * fmean(first)

    def mean(self) -> Mean:
        """Before the valley starts, the loss is still falling, so this is the last interval."""
        filled, total = [mean for mean in self.means if mean.count], Mean()
        for mean in filled if self.means[0].count else filled[-1:]:
            total.add(mean.weights, mean.count)
        return total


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
