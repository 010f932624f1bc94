"""A method's passes over whole domains, between its steps."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.datasets.loading.batches import Images
from dabench.datasets.loading.derived import images_of
from dabench.datasets.loading.splits import Part
from dabench.methods import Labelled, Method, Stage
from dabench.methods.batch import NO_SOURCE, NO_TARGET
from dabench.orchestrator.trial.feed import Feed, with_labels


@dataclass(frozen=True)
class Passes:
    """The `Data` of one stage. Its batches depend on the spec alone, never on the device."""

    _stage: Stage
    _method: Method
    _feed: Feed
    _validation: Sequence[Part]
    _batch_size: int

    def source(self) -> Iterator[Labelled]:
        self._require_source()
        return self._labelled([(source.part, source.images) for source in self._feed.sources])

    def target(self) -> Iterator[Tensor]:
        if self._stage.sees == "source" or not self._feed.target:
            raise RuntimeError(NO_TARGET)
        images = self._feed.target.images
        return images.in_batches(_cut(len(images), _batch_count(len(images), self._batch_size)))

    @torch.no_grad()
    def validation_loss(self) -> float:
        self._require_source()
        means = []
        with _in_evaluation_mode(self._method), self._method.source_norms.scoring("source"):
            for part, images in self._validation_images:
                sums = [self._summed_loss(batch) for batch in self._labelled([(part, images)])]
                means.append(float(torch.stack(sums).sum()) / len(part))
        return fmean(means)

    def _summed_loss(self, batch: Labelled) -> Tensor:
        logits = self._method.predict(batch.images, "source").logits
        return F.cross_entropy(logits.float(), batch.labels, reduction="sum")

    @cached_property
    def _validation_images(self) -> list[tuple[Part, Images]]:
        view = self._feed.sources[0].images.view
        return [(part, images_of(part, view)) for part in self._validation]

    def _labelled(self, domains: Sequence[tuple[Part, Images]]) -> Iterator[Labelled]:
        total = sum(len(part) for part, _ in domains)
        count = _batch_count(total, self._batch_size * len(domains))
        cuts = [_cut(len(part), count) for part, _ in domains]
        for positions in zip(*cuts, strict=True):
            yield with_labels([
                (part, own, next(images.in_batches([own])))
                for (part, images), own in zip(domains, positions, strict=True)
                if len(own)
            ])  # fmt: skip

    def _require_source(self) -> None:
        if self._stage.sees == "target":
            raise RuntimeError(NO_SOURCE)


def _batch_count(images: int, batch_size: int) -> int:
    """Batch norm cannot take a single image, so a batch holds two or more if the domain does."""
    return max(min(math.ceil(images / batch_size), images // 2), 1)


def _cut(images: int, batches: int) -> Sequence[Tensor]:
    """The positions of each batch's images. The batches are nearly equal in size."""
    return torch.arange(images).tensor_split(batches)


@contextmanager
def _in_evaluation_mode(method: Method) -> Iterator[None]:
    """Switches to evaluation mode, then restores the mode that each module had before."""
    modes = {module: module.training for module in method.modules()}
    method.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training
