"""What a trial records as it trains. Selection rules read nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Evaluation:
    step: int  # optimiser steps taken
    competes: bool  # false during a warm-up or source stage
    source_val: float  # accuracy on held-out source images, averaged over the sources
    target: Mapping[str, float]  # the sealed scores, by metric; empty without labels
    losses: Mapping[str, float]  # means since the evaluation before
    time: float  # seconds since 1970
    label_free: Mapping[str, float] = field(default_factory=dict)  # entropy, info_max, snd, dev
    peeks: Mapping[str, float] = field(default_factory=dict)  # accuracy on `held_out` and `few`
    # Where those had to come from the scored images: the scores on the others.
    target_unpeeked: Mapping[str, float] | None = None


class Diverged(Exception):
    """Training blew up. Repeating it would do the same, so this is a final result."""

    def __init__(self, step: int, cause: str) -> None:
        super().__init__(f"{cause} at step {step}")
        self.step = step
