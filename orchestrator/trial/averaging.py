"""Scores the average of a method's weights, as the key `weight_average` asks.

The average covers the last stage that takes steps, so an earlier source stage is the same with and
without it. The method trains on its own weights throughout. When that stage has taken its last
step, the average becomes the method's weights, and any later hook works on it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dabench.methods import Data, Method
from dabench.methods.averages import AVERAGES

STATISTICS_BATCHES = 20  # about as many as batch norm's own running average remembers


class Averaging:
    """`data` has one item per stage. `rehearse` runs a step's passes, and moves no weight."""

    def __init__(
        self, method: Method, data: Sequence[Data], rehearse: Callable[[int], None]
    ) -> None:
        self._method, self._rehearse = method, rehearse
        stages = zip(method.stage_timeline.spans, data, strict=True)
        span, self._data = [(span, own) for span, own in stages if span.stop > span.start][-1]
        self._steps, self._validates = range(span.start, span.stop), span.stage.sees != "target"
        settings = method.settings
        rule = AVERAGES.get(settings.weight_average)
        self._average = rule(settings, len(self._steps)) if rule else None
        self._weights = [weight for weight in method.parameters() if weight.requires_grad]

    def after_step(self, step: int) -> None:
        if self._average and step in self._steps:
            self._average.add(step - self._steps.start, self._weights, self._validation_loss)
            if step == self._steps[-1]:
                self.adopt()

    def adopt(self) -> None:
        """Makes the average the method's weights for good."""
        if self._average:
            self._load(self._average.mean().weights)
            self._average.clear()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside the block, the method has the average so far, if there is one."""
        if not (self._average and (mean := self._average.mean().weights)):
            yield
            return
        with _restored(self._method):
            self._load(mean)
            yield

    def state_dict(self) -> dict[str, Any]:
        return self._average.state_dict() if self._average else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._average:
            self._average.load_state_dict(state, self._weights[0].device)

    def _validation_loss(self) -> float:
        """A source-free stage has none. With a constant loss, SWAD averages every step."""
        return self._data.validation_loss() if self._validates else 0.0

    def _load(self, mean: Sequence[Tensor]) -> None:
        if mean:
            with torch.no_grad():
                torch._foreach_copy_([*self._weights], [*mean])
            self._measure_statistics()

    def _measure_statistics(self) -> None:
        """Batch norm's statistics belong to the live weights, so the average needs its own.

        The method's own steps measure them. So each layer sees the domains and the augmentation
        that it sees in training, and a layer whose statistics the method holds keeps them.
        """
        method = self._method
        norms = [m for m in method.modules() if isinstance(m, _BatchNorm) and m.track_running_stats]
        if not norms:
            return
        with _restored(method), _cumulative(norms), torch.compiler.set_stance("force_eager"):
            for step in self._steps[-STATISTICS_BATCHES:]:
                self._rehearse(step)
                if not any(norm.num_batches_tracked for norm in norms):
                    return
            measured = deepcopy([norm.state_dict() for norm in norms])
        for norm, state in zip(norms, measured, strict=True):
            norm.load_state_dict(state)


@contextmanager
def _restored(method: nn.Module) -> Iterator[None]:
    """Undoes what the block does to the method's parameters and buffers."""
    state = {name: value.clone() for name, value in method.state_dict().items()}
    try:
        yield
    finally:
        method.load_state_dict(state)


@contextmanager
def _cumulative(norms: Sequence[_BatchNorm]) -> Iterator[None]:
    """Each layer's statistics become the plain mean over the batches that it sees in the block."""
    momenta = {norm: norm.momentum for norm in norms}
    for norm in norms:
        norm.get_buffer("num_batches_tracked").zero_()
        norm.momentum = None
    try:
        yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
