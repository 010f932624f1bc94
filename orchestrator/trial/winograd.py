"""Faster 3 × 3 convolutions on a CPU, by Winograd's method (Lavin and Gray, CVPR 2016).

A tile of 4 × 4 outputs is Y = Aᵀ[(G w Gᵀ) ⊙ (Bᵀ x B)]A, where x is a tile of 6 × 6 inputs. That
takes 36 multiplications in place of 144, and their sum over channels is a matrix product. The
result differs from PyTorch's by rounding alone. benchmarks/README.md has the gain.
"""

from collections.abc import Iterator
from math import ceil
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

# fmt: off
_BT = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
       [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
_G = [[1 / 4, 0, 0], [-1 / 6, -1 / 6, -1 / 6], [-1 / 6, 1 / 6, -1 / 6],
      [1 / 24, 1 / 12, 1 / 6], [1 / 24, -1 / 12, 1 / 6], [0, 0, 1]]
_AT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
# fmt: on
# Each of these transforms the rows and the columns of a flattened tile at once.
BT, G, AT = (torch.kron(*[torch.tensor(m, dtype=torch.float32)] * 2) for m in (_BT, _G, _AT))

PIXELS_AT_ONCE = 3200  # so that the transformed tiles stay in the processor's cache
# Below these, the transforms cost more than they save.
FEWEST_CHANNELS, FEWEST_PIXELS, SMALLEST_SIDE = 64, 1500, 7


def use_winograd(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _suits(layer):
            layer.__class__ = WinogradConv2d


def _suits(layer: nn.Conv2d) -> bool:
    shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
    plain = layer.bias is None and layer.padding_mode == "zeros"
    wide = min(layer.in_channels, layer.out_channels) >= FEWEST_CHANNELS
    return plain and wide and shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)


class WinogradConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        count, _, height, width = input.shape
        large = min(height, width) >= SMALLEST_SIDE and count * height * width >= FEWEST_PIXELS
        if large and not torch.is_autocast_enabled("cpu"):
            return _Convolution.apply(input, self.weight)
        return super().forward(input)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(maps, weight)
        filters, result = _filters(weight, G), _new_maps(maps, len(weight))
        for images in _chunks(maps):
            _paste(_tiles(maps[images], BT, border=1) @ filters.mT, result[images])
        return result

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Both gradients are products with the same tiles, so these are transformed only once."""
        maps, weight = context.saved_tensors
        mirrored = G.flip(1)  # the maps' gradient is a convolution with the mirrored weights
        filters, of_maps = _filters(weight, mirrored), _new_maps(maps, maps.shape[1])
        of_filters = filters.new_zeros(filters.shape)
        for images in _chunks(maps):
            tiles = _tiles(gradient[images], BT, border=1)
            _paste(tiles @ filters, of_maps[images])
            if weight.requires_grad:
                of_filters.baddbmm_(tiles.mT, _tiles(maps[images], AT.T, border=0))
        of_weight = (mirrored.T @ of_filters.flatten(1)).view(3, 3, *weight.shape[:2])
        return of_maps, of_weight.permute(2, 3, 0, 1)


def _filters(weight: Tensor, transform: Tensor) -> Tensor:
    """36 × outputs × inputs."""
    return _transformed(weight.permute(0, 2, 3, 1).flatten(1, 2), transform)


def _tiles(maps: Tensor, transform: Tensor, border: int) -> Tensor:
    """36 × tiles × channels. Each tile is 4 × 4 pixels and this border."""
    _, channels, height, width = maps.shape
    side, padding = 4 + 2 * border, (border, border + -width % 4, border, border + -height % 4)
    padded = F.pad(maps.permute(0, 2, 3, 1), (0, 0, *padding))
    tiles = padded.unfold(1, side, 4).unfold(2, side, 4).permute(0, 1, 2, 4, 5, 3)
    return _transformed(tiles.reshape(-1, side * side, channels), transform)


def _transformed(matrices: Tensor, transform: Tensor) -> Tensor:
    return torch.bmm(transform.contiguous().expand(len(matrices), -1, -1), matrices).transpose(0, 1)


def _paste(products: Tensor, maps: Tensor) -> None:
    """Turns the products back into tiles of 4 × 4 pixels, and writes those into the maps."""
    count, channels, height, width = maps.shape
    tiles = (AT @ products.flatten(1)).view(4, 4, count, ceil(height / 4), -1, channels)
    pixels = tiles.permute(2, 3, 0, 4, 1, 5).reshape(count, 4 * ceil(height / 4), -1, channels)
    maps.copy_(pixels[:, :height, :width].permute(0, 3, 1, 2))


def _new_maps(like: Tensor, channels: int) -> Tensor:
    shape = len(like), channels, *like.shape[2:]
    return torch.empty(shape, dtype=like.dtype, memory_format=torch.channels_last)


def _chunks(maps: Tensor) -> Iterator[slice]:
    size = max(PIXELS_AT_ONCE // (maps.shape[2] * maps.shape[3]), 1)
    return (slice(start, start + size) for start in range(0, len(maps), size))
