"""Batches on the device. A step's batch depends only on the seed and the step's number."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dabench.datasets.augment import AUGMENTATIONS, as_float, resize
from dabench.datasets.colour import LUMA
from dabench.datasets.splits import Part
from dabench.datasets.store import Manifest
from dabench.seeds import derive_seed

RESIDENT_BYTES = 2**29  # a larger part streams from the store, a batch at a time


@dataclass(frozen=True)
class View:
    """How a network sees images: floats in [0, 1], channels × size × size."""

    size: int
    channels: int
    device: torch.device


def common_channels(manifests: Iterable[Manifest]) -> int:
    """Depth if every domain has it, else colour if any has it, else grey."""
    channels = [manifest.shape[2] for manifest in manifests]
    return 4 if min(channels) == 4 else min(max(channels), 3)


class Images:
    """The images of a part, without their labels."""

    def __init__(self, part: Part, view: View) -> None:
        self.view = view
        self._read, self._rows = part.store.pixels, part.rows
        small = len(part) * np.prod(part.store.manifest.shape) <= RESIDENT_BYTES
        self._resident = self._load(part.rows) if small else None

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, positions: Tensor) -> Tensor:
        """Images in the view's channels, at their stored size."""
        return as_float(self.stored(positions))

    def stored(self, positions: Tensor) -> Tensor:
        """The same, but still bytes where possible: those are quicker to crop."""
        if self._resident is None:
            pixels = self._load(self._rows[positions.numpy()])
        else:
            pixels = self._resident.index_select(
                0, positions.to(self.view.device, non_blocking=True)
            )
        return _convert(pixels.permute(0, 3, 1, 2), self.view.channels)

    def in_order(self, batch_size: int) -> Iterator[Tensor]:
        """Every image once, not augmented."""
        for positions in torch.arange(len(self)).split(batch_size):
            yield resize(self.take(positions), self.view.size)

    def _load(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self._read(rows)).to(self.view.device, non_blocking=True)


class Batches:
    """Full, augmented batches from one shuffled epoch after another."""

    def __init__(self, images: Images, batch_size: int, augment: str, seed: int) -> None:
        self._images, self._batch_size, self._seed = images, batch_size, seed
        self._augment = AUGMENTATIONS[augment]
        self._epoch, self._order = -1, torch.empty(0)

    def positions(self, step: int) -> Tensor:
        """Which of the part's images the batch of this step holds."""
        count = len(self._images)
        start, stop = step * self._batch_size, (step + 1) * self._batch_size
        return torch.cat([
            self._shuffled(epoch)[max(start - epoch * count, 0) : stop - epoch * count]
            for epoch in range(start // count, (stop - 1) // count + 1)
        ])  # fmt: skip

    def images(self, positions: Tensor, step: int) -> Tensor:
        random = torch.Generator().manual_seed(derive_seed(self._seed, "augment", step))
        return self._augment(self._images.stored(positions), self._images.view.size, random)

    def _shuffled(self, epoch: int) -> Tensor:
        if epoch != self._epoch:
            random = torch.Generator().manual_seed(derive_seed(self._seed, "epoch", epoch))
            self._epoch, self._order = epoch, torch.randperm(len(self._images), generator=random)
        return self._order


def _convert(images: Tensor, channels: int) -> Tensor:
    if images.shape[1] == 1:
        return images.expand(-1, channels, -1, -1)
    if channels == 1:
        red, green, blue = as_float(images[:, :3]).split(1, dim=1)
        return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    return images[:, :channels]
