"""The values of `weight_average`: running means of a method's weights, kept apart from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from dabench.common_keys import Settings
from dabench.methods.stage import first_steps

TO_START, TO_STOP = 3, 6  # SWAD's N_s and N_e


@dataclass
class Mean:
    """The mean of the weights of `count` steps."""

    count: int = 0
    weights: list[Tensor] = field(default_factory=list)

    @torch.no_grad()
    def add(self, weights: Sequence[Tensor], count: int = 1) -> None:
        """Adds one step's weights, or the mean of `count` steps."""
        self.count += count
        if not self.weights:
            self.weights = [weight.clone() for weight in weights]
        else:
            torch._foreach_lerp_(self.weights, list(weights), count / self.count)


class Average:
    """A rule that says which of a stage's steps to average. `means` and `losses` are its state."""

    def __init__(self, settings: Settings, steps: int) -> None:
        self.settings, self.steps = settings, steps
        self.clear()

    def clear(self) -> None:
        self.means: list[Mean] = [Mean()]
        self.losses: list[float] = []

    def add(self, step: int, weights: Sequence[Tensor], loss: Callable[[], float]) -> None:
        """Called after each step, from 0. `loss` measures the validation loss of these weights."""
        raise NotImplementedError

    def mean(self) -> Mean:
        """The result, if training ended now. Its count is 0 until the averaging starts."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        return {"means": [vars(mean) for mean in self.means], "losses": self.losses}

    def load_state_dict(self, state: dict[str, Any], device: torch.device) -> None:
        self.losses = state["losses"]
        self.means = [
            Mean(mean["count"], [weight.to(device) for weight in mean["weights"]])
            for mean in state["means"]
        ]


class MovingAverage(Average):
    """SMA: every step since a start."""

    def add(self, step: int, weights: Sequence[Tensor], loss: Callable[[], float]) -> None:
        if step >= first_steps(self.settings.sma_start, self.steps):
            self.mean().add(weights)

    def mean(self) -> Mean:
        return self.means[0]


class ValleyAverage(Average):
    """SWAD. `means` holds the valley so far, each interval that may join it, and the open one."""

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


AVERAGES: dict[str, type[Average]] = {"sma": MovingAverage, "swad": ValleyAverage}
