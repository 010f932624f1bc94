"""How learning rates fall, and how λ rises."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from dabench.common_keys import Schedule as Schedule


def _inverse_step(rate: float) -> Callable[[int, int], float]:
    return lambda step, steps: (1 + rate * step) ** -0.75


SCHEDULES: dict[Schedule, Callable[[int, int], float]] = {
    "constant": lambda step, steps: 1.0,
    "inverse": lambda step, steps: (1 + 10 * (step / steps)) ** -0.75,  # DANN's schedule
    "inverse_step": _inverse_step(0.001),  # DANN's schedule on Office
    "staircase": lambda step, steps: 0.95 ** (step // 20_000),  # DSN's schedule
    "cosine": lambda step, steps: (1 + math.cos(math.pi * step / steps)) / 2,  # DAC's schedule
    # TLlib's slower forms
    "inverse_step_2e-4": _inverse_step(2e-4),
    "inverse_step_3e-4": _inverse_step(3e-4),
    "inverse_step_4e-4": _inverse_step(4e-4),
}


def ramp(progress: Tensor, share: float = 1.0) -> Tensor:
    """DANN's λ, which rises from 0 towards 1 over this share of training. A share of 0 gives 1."""
    if not share:
        return torch.ones_like(progress)
    return 2 / (1 + torch.exp(-10 * (progress / share).clamp(max=1))) - 1
