"""Batches on the device. A step's batch depends only on the seed and the step's number."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import torch
from torch import Generator, Tensor

from dabench.datasets.loading.augment import AUGMENTATIONS, as_float, resize
from dabench.datasets.loading.colour import LUMA
from dabench.datasets.loading.splits import Part
from dabench.datasets.loading.streaming import Stream, send
from dabench.datasets.store.store import Manifest
from dabench.seeds import derive_seed

RESIDENT_BYTES = 2**29  # a larger part streams from the store, one batch at a time
# A network that trains on these augmentations' crops is scored on the middle 224 of 256 pixels.
CENTRE_CROPS = {"crop_flip": 7 / 8, "tllib": 7 / 8}


@dataclass(frozen=True)
class View:
    """How a network sees images: floats in [0, 1], channels × size × size."""

    size: int
    channels: int
    device: torch.device
    centre_crop: float = 1.0  # the share of each side that it sees, of an image not augmented
    interpolation: str = "bilinear"

    def plain(self, images: Tensor) -> Tensor:
        """Images as they are scored."""
        if self.centre_crop < 1:
            height, width = images.shape[-2:]
            top, left = (round(side * (1 - self.centre_crop) / 2) for side in (height, width))
            images = images[
                ..., top : max(height - top, top + 1), left : max(width - left, left + 1)
            ]
        return resize(images, self.size, self.interpolation)


def common_channels(manifests: Iterable[Manifest]) -> int:
    """Depth if every domain has it, else colour if any has it, else grey."""
    channels = [manifest.shape[2] for manifest in manifests]
    return 4 if min(channels) == 4 else min(max(channels), 3)


class Images:
    """The images of a part, without their labels."""

    def __init__(self, part: Part, view: View) -> None:
        self.view, self._rows = view, part.rows
        self.streams = bool(len(part) * np.prod(part.store.manifest.shape) > RESIDENT_BYTES)
        if self.streams:
            self._stream = Stream(part.store, view.device)
        else:
            self._resident = torch.from_numpy(part.store.pixels(part.rows)).to(view.device)

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, positions: Tensor) -> Tensor:
        """Images in the view's channels, at their stored size."""
        return as_float(self.stored(positions))

    def stored(self, positions: Tensor) -> Tensor:
        """As `take`, but as bytes where possible, because bytes are quicker to crop."""
        if self.streams:
            pixels = self._stream.read(self._rows[positions.numpy()])
        else:
            pixels = self._resident.index_select(0, send(positions, self.view.device))
        return _convert(pixels.permute(0, 3, 1, 2), self.view.channels)

    def plain(self, positions: Tensor) -> Tensor:
        """As they are scored."""
        return self.view.plain(self.take(positions))

    def augmented(self, positions: Tensor, names: Sequence[str], random: Generator) -> list[Tensor]:
        """The same images under each of these augmentations."""
        images = self.stored(positions)
        return [AUGMENTATIONS[name](images, self.view.size, random) for name in names]

    def expect(self, positions: Tensor) -> None:
        """Says which images will be taken next, so that a streamed part can start to read them."""
        if self.streams:
            self._stream.expect(self._rows[positions.numpy()])

    def in_order(self, batch_size: int) -> Iterator[Tensor]:
        """Every image once, not augmented."""
        return self.in_batches(torch.arange(len(self)).split(batch_size))

    def in_batches(self, batches: Sequence[Tensor]) -> Iterator[Tensor]:
        """The images at each batch's positions, not augmented."""
        for positions, following in zip_longest(batches, batches[1:]):
            images = self.plain(positions)
            if following is not None:
                self.expect(following)
            yield images


class Batches:
    """Full, augmented batches from one shuffled epoch after another."""

    def __init__(self, images: Images, batch_size: int, augment: str, seed: int) -> None:
        self._images, self._batch_size, self._seed = images, batch_size, seed
        self._augment = augment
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
        return self.views(positions, step, ())[0]

    def views(self, positions: Tensor, step: int, further: Sequence[str]) -> list[Tensor]:
        """The augmented images, then the same images under each further augmentation."""
        random = Generator().manual_seed(derive_seed(self._seed, "augment", step))
        views = self._images.augmented(positions, [self._augment, *further], random)
        if self._images.streams:
            self._images.expect(self.positions(step + 1))
        return views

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
