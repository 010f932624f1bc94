"""Colour jitter as one affine map of RGB per image, where torchvision makes four passes.

Changes of brightness, contrast and saturation, and turning grey, are affine apart from clipping. We
clip once, at the end. A hue shift becomes a rotation about the grey axis.
"""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from dabench.datasets.loading.streaming import send

LUMA = (0.2989, 0.587, 0.114)
PIXELS_PER_ROW = 8
CACHED_PIXELS = 2**16  # this many pixels stay in a CPU core's cache between passes


@dataclass(frozen=True)
class Jitter:
    """The random draws for a batch, with one row per image."""

    amounts: Tensor  # the factors of brightness, contrast and saturation; hue, in turns
    order: Tensor  # the order in which those four apply
    grey: Tensor

    @classmethod
    def draw(cls, count: int, strength: float, grey: float, random: Generator) -> "Jitter":
        changes = strength * (2 * torch.rand(count, 4, generator=random) - 1)
        return cls(
            changes + torch.tensor([1, 1, 1, 0]),
            torch.rand(count, 4, generator=random).argsort(dim=1),
            torch.rand(count, generator=random) < grey,
        )


def luminance(images: Tensor) -> Tensor:
    """One grey channel, from floats that are RGB or grey already."""
    if images.shape[1] == 1:
        return images
    red, green, blue = images[:, :3].split(1, dim=1)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def recolour(images: Tensor, jitter: Jitter, white: float) -> Tensor:
    """From RGB in [0, white] to floats in [0, 1]."""
    count, _, height, width = images.shape
    # Each matrix row holds several pixels, because a product of width 3 is 4× slower.
    per_row = math.gcd(height * width, PIXELS_PER_ROW)
    maps = _compose(jitter)[:, :3].mT / white
    of_pixels = torch.kron(torch.eye(per_row), maps[:, :3].contiguous())
    of_mean = maps[:, 3:].repeat(1, per_row, per_row) / per_row
    maps = send(torch.stack([of_pixels, of_mean], dim=1), images.device)
    pixels = images.permute(0, 2, 3, 1).contiguous().view(count, -1, 3 * per_row)
    result = torch.empty(pixels.shape, device=images.device)
    together = max(CACHED_PIXELS // (height * width), 1) if images.is_cpu else count
    for some, map_, out in zip(*(t.split(together) for t in (pixels, maps, result)), strict=True):
        some = some.float()
        offsets = some.mean(dim=1, keepdim=True) @ map_[:, 1]
        torch.baddbmm(offsets, some, map_[:, 0], out=out).clamp_(0, 1)
    return result.view(count, height, width, 3).permute(0, 3, 1, 2)


def _compose(jitter: Jitter) -> Tensor:
    """6 × 6 matrices that act on a pixel's colour followed by its image's mean colour."""
    same, to_grey = torch.eye(3), torch.tensor(LUMA).expand(3, 3)
    brightness, contrast, saturation, hue = jitter.amounts[:, :, None, None].unbind(dim=1)
    along = torch.full((3, 3), 1 / 3)
    around = (same.roll(1, dims=0) - same.roll(-1, dims=0)) / math.sqrt(3)
    angle = 2 * math.pi * hue
    steps = torch.stack([
        _affine(brightness * same),
        _affine(contrast * same, (1 - contrast) * to_grey),
        _affine(saturation * same + (1 - saturation) * to_grey),
        _affine(along + angle.cos() * (same - along) + angle.sin() * around),
    ], dim=1)  # fmt: skip
    composed = _affine(torch.where(jitter.grey[:, None, None], to_grey, same))
    for chosen in jitter.order.flip(1).unbind(dim=1):
        composed = composed @ steps[torch.arange(len(steps)), chosen]
    return composed


def _affine(of_pixel: Tensor, of_mean: Tensor | float = 0.0) -> Tensor:
    matrices = torch.zeros(len(of_pixel), 6, 6)
    matrices[:, :3, :3], matrices[:, :3, 3:] = of_pixel, of_mean
    matrices[:, 3:, 3:] = of_pixel + of_mean
    return matrices
