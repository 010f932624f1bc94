"""Placing a drawing on a square canvas."""

import math

from PIL import Image


def turn(
    image: Image.Image,
    side: int,
    degrees: float,
    scale: tuple[float, float],
    shift: tuple[float, float],
) -> Image.Image:
    """Stretch an image, turn it anticlockwise, and put its centre at `shift` from the canvas's."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    a, b, d, e = cos / scale[0], -sin / scale[0], sin / scale[1], cos / scale[1]
    x, y = side / 2 + shift[0], side / 2 + shift[1]
    c, f = image.width / 2 - a * x - b * y, image.height / 2 - d * x - e * y
    # Rounded, because the last bit of a sine differs between C libraries.
    inverse = [round(value, 6) for value in (a, b, c, d, e, f)]
    return image.transform((side, side), Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR)
