"""What an image processor of transformers does to a pixel, found by trying it.

Processors have many switches, such as EfficientNet's second division by the deviation. Reading
their settings would miss some.
"""

from typing import Any

import torch
from PIL import Image
from torch import Tensor

from dabench.errors import InputError

BLACK, WHITE, MIXED = (0, 0, 0), (255, 255, 255), (200, 110, 30)


def preprocessing_of(processor: Any, location: str) -> dict[str, Any]:
    """Its `mean` and `std`, for red, green and blue in [0, 1], and `bgr` if it reverses them."""
    black, white, mixed = (_processed(processor, colour) for colour in (BLACK, WHITE, MIXED))
    colour = torch.tensor(MIXED, dtype=torch.float64) / 255
    for order, more in ([0, 1, 2], {}), ([2, 1, 0], {"bgr": True}):
        std = 1 / (white - black)[order]
        mean = -black[order] * std
        if torch.allclose((colour - mean) / std, mixed[order], atol=1e-4):
            stated = (getattr(processor, name, None) for name in ("image_mean", "image_std"))
            return dict(zip(("mean", "std"), map(_exact, (mean, std), stated), strict=True)) | more
    raise InputError(
        f"The processor of {location} does more to a colour than to shift and scale its channels, "
        "and dabench cannot do the same."
    )


def _processed(processor: Any, colour: tuple[int, int, int]) -> Tensor:
    """The middle pixel, because a processor may pad the edges."""
    pixels = processor(Image.new("RGB", (224, 224), colour), return_tensors="pt")["pixel_values"]
    if pixels.shape[:-2] != (1, 3):
        raise ValueError(f"its processor gives the shape {list(pixels.shape)}, and not an image")
    return pixels[0, :, pixels.shape[2] // 2, pixels.shape[3] // 2].double()


def _exact(measured: Tensor, stated: Any) -> list[float]:
    """These values are in the backbone's name, so rounding errors must not reach them."""
    given = torch.tensor(torch.nan if stated is None else stated, dtype=torch.float64).expand(3)
    agrees = torch.allclose(given, measured, atol=1e-5)
    return given.tolist() if agrees else [float(f"{value:.5g}") + 0.0 for value in measured]
