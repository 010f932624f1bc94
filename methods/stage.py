"""A trial is a list of stages. A method plans them, and the training loop runs them."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from dabench.methods.batch import Batch, Data, Losses
from dabench.methods.optimizer import Optimizer

TASK_VIEW = "task"  # in a stage's views, this means the trial's own augmentation


@dataclass(frozen=True)
class Stage:
    """Each function takes the method as its first argument, so write `losses=cls.my_losses`."""

    steps: int | None = None  # None takes the steps that the other stages leave
    _: KW_ONLY
    losses: Callable[[Any, Batch], Losses] | None = None  # by default, the method's `losses`
    # Takes any number of optimiser steps itself, and returns what to log. With it, `losses` only
    # says which function a subclass overrides to change the objective.
    update: Callable[[Any, Batch, Optimizer], Losses] | None = None
    begin: Callable[[Any, Data], None] | None = None
    after_step: Callable[[Any, Batch, Data], None] | None = None
    end: Callable[[Any, Data], None] | None = None
    sees: Literal["all", "source", "target"] = "all"  # within what the method's setting allows
    source_views: tuple[str, ...] = ()  # names of augmentations
    target_views: tuple[str, ...] = ()
    restarts_schedule: bool = False  # the learning-rate schedule ends before it, and starts anew
    resets_optimizer: bool = False  # momentum and Adam's moments are forgotten when it begins


def plain_source_losses(method: Any, batch: Batch) -> Losses:
    return method.source_losses(batch)


@dataclass(frozen=True)
class SourceStage(Stage):
    """A first stage on the sources alone. It is trained once for all trials that have the same one.

    It may depend on the settings that every method has, and on the method's own keys in `reads`.
    """

    _: KW_ONLY
    losses: Callable[[Any, Batch], Losses] | None = plain_source_losses
    sees: Literal["source"] = "source"
    reads: tuple[str, ...] = ()


def first_steps(share: float, steps: int) -> int:
    """The length of a first stage. Unless the share is 0, it takes a step and leaves a step."""
    return min(max(round(share * steps), 1), steps - 1) if share else 0
