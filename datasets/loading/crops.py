"""Random crops for a batch, resized as by Pillow's bilinear filter, and perhaps mirrored."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from dabench.datasets.loading.streaming import send

TRIES = 10
SMALL = 64  # up to this side, one matrix product per batch is faster than a call per image


def varied_boxes(count: int, height: int, width: int, least: float, random: Generator) -> Tensor:
    """As torchvision's RandomResizedCrop: `least` of the area or more, ratio 3:4 to 4:3."""
    area = height * width * (least + (1 - least) * torch.rand(count, TRIES, generator=random))
    ratio = torch.exp(math.log(4 / 3) * (2 * torch.rand(count, TRIES, generator=random) - 1))
    whole = torch.tensor([height, width])
    tries = torch.stack([area / ratio, area * ratio], dim=2).sqrt().round().long().clamp(min=1)
    tries = torch.cat([tries, whole.expand(count, 1, 2)], dim=1)
    first_fit = (tries <= whole).all(dim=2).byte().argmax(dim=1)
    return place_boxes(tries[torch.arange(count), first_fit], height, width, random)


def place_boxes(sides: Tensor, height: int, width: int, random: Generator) -> Tensor:
    """Top, left, height and width of boxes with these sides, anywhere inside the image."""
    room = torch.tensor([height, width]) - sides + 1
    corners = (torch.rand(sides.shape, generator=random, dtype=torch.float64) * room).long()
    return torch.cat([corners, sides], dim=1)


def crop(images: Tensor, boxes: Tensor, mirrored: Tensor, size: int) -> Tensor:
    """Each image's box, resized. Bytes may become floats, which still run from 0 to 255."""
    if images.is_cpu and max(images.shape[-2:]) > SMALL:
        return _crop_each(images, boxes, mirrored, size)
    return _crop_together(images, boxes, mirrored, size)


def _crop_each(images: Tensor, boxes: Tensor, mirrored: Tensor, size: int) -> Tensor:
    """The CPU resizes channels-last bytes several times faster than floats."""
    crops = images.new_empty(len(images), size, size, images.shape[1]).permute(0, 3, 1, 2)
    for i, ((top, left, height, width), flip) in enumerate(
        zip(boxes.tolist(), mirrored.tolist(), strict=True)
    ):
        box = images[i : i + 1, :, top : top + height, left : left + width]
        box = (box.flip(3) if flip else box).contiguous(memory_format=torch.channels_last)
        if (height, width) != (size, size):
            box = F.interpolate(box, (size, size), mode="bilinear", antialias=True)
        crops[i : i + 1] = box
    return crops


def _crop_together(images: Tensor, boxes: Tensor, mirrored: Tensor, size: int) -> Tensor:
    top, left, height, width = send(boxes, images.device).unbind(dim=1)
    rows = _filter(top, height, images.shape[2], size)
    columns = _filter(left, width, images.shape[3], size)
    flip = send(mirrored, images.device)[:, None, None]
    columns = torch.where(flip, columns.flip(1), columns)
    return rows[:, None] @ images.float() @ columns[:, None].mT


def _filter(start: Tensor, length: Tensor, side: int, size: int) -> Tensor:
    """Images × size × side: the weight of each pixel along an axis in each resized pixel."""
    step = (length / size)[:, None, None]
    centres = (torch.arange(size, device=start.device)[:, None] + 0.5) * step
    pixels = torch.arange(side, device=start.device) + 0.5 - start[:, None, None]
    inside = (pixels > 0) & (pixels < length[:, None, None])
    weights = (1 - (pixels - centres).abs() / step.clamp(min=1)).clamp(min=0) * inside
    return weights / weights.sum(dim=2, keepdim=True)
