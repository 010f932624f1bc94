"""A pinhole camera that looks along z, with x to the right and y down."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Camera:
    """In pixels. The centre of the top left pixel is (0, 0)."""

    fx: float
    fy: float
    cx: float
    cy: float

    def rays(self, height: int, width: int) -> np.ndarray:
        """The point that each pixel sees at depth 1: height × width × 3."""
        rows, columns = np.indices((height, width))
        x, y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        return np.dstack([x, y, np.ones_like(x)])

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column at which each point appears."""
        x, y, z = np.moveaxis(points, -1, 0)
        return self.fy * y / z + self.cy, self.fx * x / z + self.cx
