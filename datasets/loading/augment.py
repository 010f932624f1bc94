"""Augmentation of whole batches, with independent draws for each image.

Each takes bytes, or floats in [0, 1], and gives floats in [0, 1] at the network's size.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from dabench.datasets.loading.colour import Jitter, recolour
from dabench.datasets.loading.crops import crop, place_boxes, varied_boxes
from dabench.datasets.loading.distortions import distort
from dabench.datasets.loading.streaming import send


def as_float(images: Tensor) -> Tensor:
    return images if images.is_floating_point() else images / 255


def resize(images: Tensor, size: int, interpolation: str = "bilinear") -> Tensor:
    images = as_float(images)
    if images.shape[-2:] == (size, size):
        return images
    if interpolation == "bicubic":  # with antialiasing, PyTorch's filter is Pillow's
        return F.interpolate(images, (size, size), mode="bicubic", antialias=True).clamp(0, 1)
    shrinking = max(images.shape[-2:]) > size
    return F.interpolate(images, (size, size), mode="bilinear", antialias=shrinking)


def none(images: Tensor, size: int, random: Generator) -> Tensor:
    return resize(images, size)


def shift(images: Tensor, size: int, random: Generator) -> Tensor:
    """Move each image by up to a sixteenth of its side."""
    return _warp(resize(images, size), _shifts(len(images), random), padding="border")


def affine(images: Tensor, size: int, random: Generator) -> Tensor:
    """As `shift`, with a zoom of up to 1.5 either way and a slant of up to 0.4, on black."""
    transforms = _shifts(len(images), random)
    zoom, slant = 2 * torch.rand(2, len(images), generator=random) - 1
    transforms[:, 0, 1] = 0.4 * slant
    transforms[:, :, :2] *= 1.5 ** zoom[:, None, None]
    return _warp(resize(images, size), transforms, padding="zeros")


def crop_flip(images: Tensor, size: int, random: Generator) -> Tensor:
    """Seven eighths of each side, as in a crop of 224 from 256, mirrored half the time."""
    count, _, height, width = images.shape
    sides = torch.tensor([round(height * 7 / 8), round(width * 7 / 8)]).expand(count, 2)
    boxes = place_boxes(sides, height, width, random)
    return _float_crops(images, boxes, _coin(count, random), size)


def tllib(images: Tensor, size: int, random: Generator) -> Tensor:
    """TLlib's random resized crop: 8–100% of the area, mirrored half the time."""
    count, _, height, width = images.shape
    boxes = varied_boxes(count, height, width, 0.08, random)
    return _float_crops(images, boxes, _coin(count, random), size)


def strong(images: Tensor, size: int, random: Generator) -> Tensor:
    """FixMatch's strong view: a crop of 50–100% of the area, then two of RandAugment's distortions.

    It never mirrors, because a mirrored digit or sign may belong to another class.
    """
    count, _, height, width = images.shape
    boxes = varied_boxes(count, height, width, 0.5, random)
    crops = _float_crops(images, boxes, torch.zeros(count, dtype=torch.bool), size)
    return distort(distort(crops, random), random)


def domainbed(images: Tensor, size: int, random: Generator) -> Tensor:
    """A crop of 70–100% of the area, mirroring, colour jitter of 0.3, and grey one time in ten."""
    count, channels, height, width = images.shape
    boxes = varied_boxes(count, height, width, 0.7, random)
    crops = crop(images, boxes, _coin(count, random), size)
    jitter = Jitter.draw(count, strength=0.3, grey=0.1, random=random)
    colours = recolour(crops[:, :3].expand(-1, 3, -1, -1), jitter, _white(images))
    if channels == 4:
        return torch.cat([colours, (crops[:, 3:] / _white(images)).clamp_(0, 1)], dim=1)
    return colours[:, :channels]


def clutter(images: Tensor, size: int, random: Generator) -> Tensor:
    """For renderings on black: blotches of colour fill the black, and the brightness varies.

    Otherwise a network reads the outline, which photos do not show.
    """
    images = as_float(images)
    count, channels, height, width = images.shape
    colours, ground = images[:, :3], images.new_zeros(())
    for cells, mode in (2, "bilinear"), (3, "nearest"), (7, "bilinear"), (16, "bilinear"):
        grey, tint = torch.rand(count, 4, cells, cells, generator=random).split([1, 3], 1)
        contrast = torch.rand(count, 1, 1, 1, generator=random)
        blotches = contrast * (grey - 0.5 + (tint[:, :channels] - 0.5) / 2) / 1.5
        ground = ground + F.interpolate(send(blotches, images.device), (height, width), mode=mode)
    level, brightness = send(torch.rand(2, count, 1, 1, 1, generator=random), images.device)
    filled = torch.where(colours.amax(1, keepdim=True) < 0.01, 0.1 + level / 2 + ground, colours)
    lit = (filled * (0.6 + 0.8 * brightness)).clamp(0, 1)
    return resize(torch.cat([lit, images[:, 3:]], 1), size)


def _shifts(count: int, random: Generator) -> Tensor:
    transforms = torch.eye(2, 3).repeat(count, 1, 1)
    transforms[:, :, 2] = (2 * torch.rand(count, 2, generator=random) - 1) / 8
    return transforms


def _warp(images: Tensor, transforms: Tensor, padding: str) -> Tensor:
    grid = F.affine_grid(send(transforms, images.device), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def _float_crops(images: Tensor, boxes: Tensor, mirrored: Tensor, size: int) -> Tensor:
    return crop(images, boxes, mirrored, size).float().div_(_white(images)).clamp_(0, 1)


def _coin(count: int, random: Generator) -> Tensor:
    return torch.rand(count, generator=random) < 0.5


def _white(images: Tensor) -> float:
    return 1 if images.is_floating_point() else 255


AUGMENTATIONS: dict[str, Callable[[Tensor, int, Generator], Tensor]] = {
    "none": none,
    "shift": shift,
    "affine": affine,
    "crop_flip": crop_flip,
    "domainbed": domainbed,
    "tllib": tllib,
    "strong": strong,
    "clutter": clutter,
}
# Raise one when a change moves its pixels. That retrains the trials that use it, and no others.
AUGMENTATION_VERSIONS = {
    "none": 1,
    "shift": 1,
    "affine": 1,
    "crop_flip": 1,
    "domainbed": 1,
    "tllib": 1,
    "strong": 1,
    "clutter": 1,
}
