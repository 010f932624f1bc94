"""Batches on the device. A step's batch depends only on the seed and the step's number."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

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
    # A frozen backbone's features, by domain. If there are any, they stand in for the images.
    features: Mapping[str, Tensor] = field(default_factory=dict)

    def plain(self, images: Tensor) -> Tensor:
        """Images as they are scored."""
        if self.centre_crop < 1:
            height, width = images.shape[-2:]
            top, left = (round(side * (1 - self.centre_crop) / 2) for side in (height, width))
            images = images[
                ..., top : max(height - top, top + 1), left : max(width - left, left + 1)
            ]
        return resize(images, self.size)


def common_channels(manifests: Iterable[Manifest]) -> int:
    """Depth if every domain has it, else colour if any has it, else grey."""
    channels = [manifest.shape[2] for manifest in manifests]
    return 4 if min(channels) == 4 else min(max(channels), 3)


class Images:
    """The images of a part, without their labels."""

    def __init__(self, part: Part, view: View) -> None:
        self.view, self._rows = view, part.rows
        manifest = part.store.manifest
        large = bool(len(part) * np.prod(manifest.shape) > RESIDENT_BYTES)
        self.streams = large and not view.features
        if view.features:
            self._resident = view.features[manifest.domain][part.rows].to(view.device)
        elif self.streams:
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
        if self.view.features:
            return pixels
        return _convert(pixels.permute(0, 3, 1, 2), self.view.channels)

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
            images = self.take(positions)
            if following is not None:
                self.expect(following)
            yield images if self.view.features else self.view.plain(images)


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
        return self.views(positions, step, ())[0]

    def views(self, positions: Tensor, step: int, further: Sequence[str]) -> list[Tensor]:
        """The augmented images, then the same images under each further augmentation."""
        images = self._images.stored(positions)
        if self._images.view.features:
            return [images]
        random = torch.Generator().manual_seed(derive_seed(self._seed, "augment", step))
        if self._images.streams:
            self._images.expect(self.positions(step + 1))
        augmentations = [self._augment, *(AUGMENTATIONS[name] for name in further)]
        return [augment(images, self._images.view.size, random) for augment in augmentations]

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
