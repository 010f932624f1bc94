"""Functions of training progress p, which runs from 0 to 1."""

import math
from collections.abc import Callable
from typing import Literal

Schedule = Literal["constant", "inverse", "cosine"]

SCHEDULES: dict[Schedule, Callable[[float], float]] = {
    "constant": lambda p: 1.0,
    "inverse": lambda p: (1 + 10 * p) ** -0.75,  # DANN's
    "cosine": lambda p: (1 + math.cos(math.pi * p)) / 2,  # DAC's
}


def ramp(p: float) -> float:
    """DANN's λ, which rises from 0 towards 1."""
    return 2 / (1 + math.exp(-10 * p)) - 1
