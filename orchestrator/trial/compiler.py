"""Compiles a method's backbones, where nearly all of a step's kernels are.

Stages, λ and learning rates stay outside what is compiled, so no schedule forces a recompile.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from dabench.methods import Method
from dabench.methods.networks.encoder import Encoder

MODES = {"kernels": "default", "graphs": "reduce-overhead"}

Forward = Callable[[Tensor], Tensor]


def compile_backbones(method: Method, kind: str) -> None:
    torch.compiler.reset()  # or a warm worker's earlier trials would use up the recompile limit
    for module in method.modules():
        if isinstance(module, Encoder):
            module.convolve = _for_training(module.convolve, MODES[kind])  # type: ignore[method-assign,assignment]


def _for_training(eager: Forward, mode: str) -> Forward:
    """Evaluation stays eager: its batches vary in size, and it keeps what a graph would reuse."""
    compiled = torch.compile(eager, mode=mode, dynamic=False)
    return lambda images: (compiled if torch.is_grad_enabled() else eager)(images)
