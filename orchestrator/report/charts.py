"""The geometry of the report's charts, and its pictures. The templates draw them."""

import base64
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from PIL import Image

INK = (42, 104, 212)  # --accent in report.css
THUMBNAIL = 112  # pixels


@dataclass(frozen=True)
class Axis:
    """Maps values to positions in a drawing. Its first and last ticks are round numbers."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Iterable[float], start: float, end: float) -> Self:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        rough = (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough * 0.999)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([index * step for index in range(first, last + 1)], start, end)

    def __call__(self, value: float) -> float:
        """A value beyond the ticks is drawn at the nearest end."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + min(max(share, 0), 1) * (self.end - self.start), 1)

    def holds(self, value: float) -> bool:
        return self.ticks[0] <= value <= self.ticks[-1]


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[tuple[float, float]]
    chosen: float | None = None  # the step to mark
    style: Literal["", "dashed", "faint"] = ""


@dataclass(frozen=True)
class Chart:
    """Lines with the same name have the same colour."""

    lines: list[Line]
    names: list[str]
    x: Axis
    y: Axis

    @classmethod
    def of(cls, lines: Iterable[Line]) -> Self | None:
        finite = (
            replace(line, points=[point for point in line.points if math.isfinite(point[1])])
            for line in lines
        )
        drawn = [line for line in finite if line.points]
        if not drawn:
            return None
        steps, values = zip(*(point for line in drawn for point in line.points), strict=True)
        names = list(dict.fromkeys(line.name for line in drawn))
        return cls(drawn, names, Axis.over([0, *steps], 44, 462), Axis.over(values, 226, 10))

    def path(self, line: Line) -> str:
        return " ".join(f"{self.x(step)},{self.y(value)}" for step, value in line.points)


def heat_map(shares: np.ndarray) -> str:
    """One pixel per cell. The square root keeps small confusions visible; its key has one too."""
    pixels = np.empty((*shares.shape, 4), np.uint8)
    pixels[..., :3], pixels[..., 3] = INK, np.sqrt(shares) * 255
    return _data_uri(pixels)


def strip(images: np.ndarray) -> str:
    """Images of N × C × H × W side by side. Depth, a fourth channel, is left out."""
    row = np.concatenate(list(images[:, :3]), axis=2).transpose(1, 2, 0)
    return _data_uri(row if row.shape[2] == 3 else row[..., 0])


def thumbnail(pixels: np.ndarray) -> str:
    """Of an image of H × W × C."""
    image = Image.fromarray(pixels[..., :3] if pixels.shape[2] > 1 else pixels[..., 0])
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    return _data_uri(np.asarray(image))


def _data_uri(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
