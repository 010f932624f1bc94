"""What a trial records as it trains. Selection rules read nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Evaluation:
    step: int  # optimiser steps taken
    competes: bool  # false during a warm-up or source stage
    source_val: float  # accuracy on held-out source images, averaged over the sources
    target: Mapping[str, float]  # the sealed scores, by metric; empty without labels
    losses: Mapping[str, float]  # means since the evaluation before
    time: float  # seconds since 1970


class Diverged(Exception):
    """Training blew up. Repeating it would do the same, so this is a final result."""

    def __init__(self, step: int, cause: str) -> None:
        super().__init__(f"{cause} at step {step}")
        self.step = step
