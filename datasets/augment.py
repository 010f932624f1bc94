"""Augmentation of whole batches, with independent draws for each image."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Generator, Tensor


def resize(images: Tensor, size: int) -> Tensor:
    if images.shape[-2:] == (size, size):
        return images
    shrinking = max(images.shape[-2:]) > size
    return F.interpolate(images, (size, size), mode="bilinear", antialias=shrinking)


def none(images: Tensor, size: int, random: Generator) -> Tensor:
    return resize(images, size)


def shift(images: Tensor, size: int, random: Generator) -> Tensor:
    """Move each image by up to a sixteenth of its side."""
    transforms = torch.eye(2, 3).repeat(len(images), 1, 1)
    transforms[:, :, 2] = (2 * torch.rand(len(images), 2, generator=random) - 1) / 8
    images = resize(images, size)
    transforms = transforms.to(images.device, non_blocking=True)
    grid = F.affine_grid(transforms, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


AUGMENTATIONS: dict[str, Callable[[Tensor, int, Generator], Tensor]] = {
    "none": none,
    "shift": shift,
}
