"""RandAugment's distortions for a batch. Each image draws its own distortion and amount.

A distortion takes floats in [0, 1], and one amount in [−1, 1] per image, shaped N × 1 × 1 × 1.
An amount of ±1 is the highest magnitude of torchvision's RandAugment.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from dabench.datasets.loading.colour import luminance
from dabench.datasets.loading.streaming import send

Distortion = Callable[[Tensor, Tensor], Tensor]


def distort(images: Tensor, random: Generator) -> Tensor:
    """One random distortion per image. Images that draw the same one are distorted together."""
    drawn = torch.randint(len(DISTORTIONS), (len(images),), generator=random)
    amounts = 2 * torch.rand(len(images), 1, 1, 1, generator=random) - 1
    order, counts = drawn.argsort(stable=True), drawn.bincount(minlength=len(DISTORTIONS)).tolist()
    groups = zip(
        DISTORTIONS.values(),
        images[send(order, images.device)].split(counts),
        send(amounts, images.device).split(counts),
        strict=True,
    )
    results = [distortion(group, amount) for distortion, group, amount in groups if len(group)]
    return torch.cat(results)[send(order.argsort(), images.device)].clamp_(0, 1)


def _geometric(move: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]) -> Distortion:
    """`move(x, y, amounts)` says where each pixel comes from. The image spans −1 to 1."""

    def distortion(images: Tensor, amounts: Tensor) -> Tensor:
        y, x = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in images.shape[2:])
        places = torch.broadcast_tensors(*move(x, y[:, None], amounts[:, 0]))
        return F.grid_sample(images, torch.stack(places, dim=3), align_corners=False)

    return distortion


def _rotate(x: Tensor, y: Tensor, amounts: Tensor) -> tuple[Tensor, Tensor]:
    angle = math.radians(30) * amounts
    return x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()


def _equalize(images: Tensor, amounts: Tensor) -> Tensor:
    from torchvision.transforms.v2.functional import equalize  # this import takes seconds

    return equalize(images)


def _of_colour(change: Distortion) -> Distortion:
    """A fourth channel is depth, and keeps its values."""
    return lambda images, amounts: torch.cat([change(images[:, :3], amounts), images[:, 3:]], dim=1)


def _away_from(plain: Callable[[Tensor], Tensor]) -> Distortion:
    """Moves the images towards a plainer version of them, or away from it."""
    return _of_colour(lambda images, amounts: images + 0.9 * amounts * (images - plain(images)))


def _blur(images: Tensor) -> Tensor:
    """Pillow's smoothing: a pixel weighs 5 and each neighbour 1, and the border stays."""
    blurred = images.clone()
    inner = blurred[:, :, 1:-1, 1:-1]
    inner.copy_((4 * inner + 9 * F.avg_pool2d(images, 3, stride=1)) / 13)
    return blurred


def _posterize(images: Tensor, amounts: Tensor) -> Tensor:
    """Drops up to four of the eight bits."""
    step = 2 ** (4 * amounts.abs()).round()
    return ((255 * images).round() / step).floor() * step / 255


def _solarize(images: Tensor, amounts: Tensor) -> Tensor:
    return torch.where(images >= 1 - amounts.abs(), 1 - images, images)


def _stretch(images: Tensor, amounts: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return torch.where(high - low > 1 / 510, (images - low) / (high - low), images)


DISTORTIONS: dict[str, Distortion] = {
    "identity": lambda images, amounts: images,
    "rotate": _geometric(_rotate),
    "shear_x": _geometric(lambda x, y, amounts: (x + 0.3 * amounts * y, y)),
    "shear_y": _geometric(lambda x, y, amounts: (x, y + 0.3 * amounts * x)),
    "translate_x": _geometric(lambda x, y, amounts: (x - 0.9 * amounts, y)),  # 45% of the side
    "translate_y": _geometric(lambda x, y, amounts: (x, y - 0.9 * amounts)),
    "brightness": _away_from(torch.zeros_like),
    "saturation": _away_from(luminance),
    "contrast": _away_from(lambda images: luminance(images).mean((2, 3), keepdim=True)),
    "sharpness": _away_from(_blur),
    "posterize": _of_colour(_posterize),
    "solarize": _of_colour(_solarize),
    "autocontrast": _of_colour(_stretch),
    "equalize": _of_colour(_equalize),
}
