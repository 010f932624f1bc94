"""Linear layers through oneDNN, for inference in float32 on an x86 processor.

PyTorch's default there is MKL, which leaves over half of an AMD core's speed unused.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


def quick_products(device: str, precision: str) -> AbstractContextManager[object]:
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    applies = (device, precision) == ("cpu", "float32") and torch.backends.mkldnn.is_available()
    return _OneDNN() if x86 and applies else nullcontext()


class _OneDNN(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (_linear if func is F.linear else func)(*args, **(kwargs or {}))


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(input, weight.contiguous(), bias, "none", [], "")
