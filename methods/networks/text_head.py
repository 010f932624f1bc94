"""Layers that start out as zero-shot classification, and may then train."""

from contextlib import AbstractContextManager, nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SCALE = 100  # of the cosines, as in CLIP
# The features are given this length, and the weights the rest of the scale. Adam's steps have a
# fixed size, so this decides how fast the logits leave the text's.
FEATURE_LENGTH = 10


class TextClassifier(nn.Sequential):
    """100·cos(f, t_k) at first. Without `text`, it is empty until stored weights are loaded."""

    def __init__(self, width: int, classes: int, text: Tensor | None) -> None:
        super().__init__(_FixedLength(), linear := nn.Linear(width, classes))
        with torch.no_grad():
            linear.weight.copy_(
                torch.zeros(()) if text is None else text * (SCALE / FEATURE_LENGTH)
            )
            linear.bias.zero_().requires_grad_(False)

    @property
    def directions(self) -> Tensor:
        """One per class, of length 1."""
        return F.normalize(self.get_parameter("1.weight").detach())

    def forward(self, features: Tensor) -> Tensor:
        with in_float32(features):
            return super().forward(features.float())


class _FixedLength(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return FEATURE_LENGTH * F.normalize(features)


class Adapter(nn.Sequential):
    """A bottleneck beside the features, which adds nothing at first. So they still fit the text."""

    def __init__(self, width: int, units: int, norm: bool) -> None:
        between = [nn.BatchNorm1d(units), nn.ReLU(inplace=True)] if norm else []
        super().__init__(nn.Linear(width, units), *between, out := nn.Linear(units, width, False))
        nn.init.zeros_(out.weight)

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def in_float32(tensor: Tensor) -> AbstractContextManager[object]:
    """An image's cosines with the classes lie too close together for bfloat16."""
    device = tensor.device.type
    reduced = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if reduced else nullcontext()
