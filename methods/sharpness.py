"""The move to nearby weights with a higher loss, which SAM, SAGM and SDAT share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dabench.methods.normalisation import statistics_held as statistics_held  # for the second pass


@contextmanager
def perturbed(parameters: Iterable[Tensor], rho: float, alpha: float = 0.0) -> Iterator[None]:
    """Inside the block, the weights θ are θ + (ρ/‖g‖ − α)·g. Afterwards they are exactly θ again.

    g is the `grad` that they hold on entry, with one norm over all of them. It is not cleared.
    Run the second backward pass inside the block, and the optimiser's step after it.
    """
    gradients = {weight: weight.grad for weight in parameters if weight.grad is not None}
    starts = {weight: weight.detach().clone() for weight in gradients}
    with torch.no_grad():
        scale = rho / (torch.nn.utils.get_total_norm(gradients.values()) + 1e-12) - alpha
        for weight, gradient in gradients.items():
            weight.addcmul_(gradient, scale)
    try:
        yield
    finally:
        with torch.no_grad():
            for weight, start in starts.items():
                weight.copy_(start)
