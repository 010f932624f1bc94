"""Trains fully connected layers with oneDNN, the library that already runs the convolutions.

PyTorch gives them to MKL, which on AMD processors takes twice as long.
"""

from typing import Any

import torch
from torch import Tensor, nn

FEWEST_WEIGHTS = 2**15  # below this the call costs more than it saves


def use_onednn(network: nn.Module) -> None:
    if torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available():
        for module in network.modules():
            if type(module) is nn.Linear and module.weight.numel() >= FEWEST_WEIGHTS:
                module.__class__ = _Linear


class _Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        # Evaluation stays plain, so that an exported model repeats it.
        if inputs.ndim == 2 and torch.is_grad_enabled():
            return _Product.apply(inputs.contiguous(), self.weight, self.bias)
        return super().forward(inputs)


class _Product(torch.autograd.Function):
    """x·wᵀ + b. Its gradients are such products too, so it can be differentiated twice."""

    @staticmethod
    def forward(context: Any, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        context.save_for_backward(x, w)
        return torch.ops.mkldnn._linear_pointwise(x, w, b, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, w), needs = context.saved_tensors, context.needs_input_grad
        gradient = gradient.contiguous()
        return (
            _Product.apply(gradient, w.T, None) if needs[0] else None,
            _Product.apply(gradient.T, x.T, None) if needs[1] else None,
            gradient.sum(0) if needs[2] else None,
        )
