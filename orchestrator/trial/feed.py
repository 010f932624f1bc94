"""The batches that a method is handed."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn, cast

import torch
from torch import Tensor, nn

from dabench.datasets.loading.batches import Batches, View
from dabench.datasets.loading.derived import images_of
from dabench.datasets.loading.splits import Part
from dabench.datasets.loading.streaming import send
from dabench.methods import Batch, Labelled, Stage
from dabench.methods.base import joined
from dabench.methods.batch import NO_SOURCE
from dabench.methods.stage import TASK_VIEW
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.parts import Parts
from dabench.seeds import derive_seed

MOST_FEATURE_BYTES = 2**29  # of a frozen network's features, over all the source images


class Feed:
    def __init__(self, spec: TrialSpec, parts: Parts, view: View) -> None:
        self._loop, self._device = spec.loop, view.device
        self.sources = [Sampler(part, spec, view) for part in parts.labelled]
        self.target = Sampler(parts.unlabelled, spec, view) if parts.unlabelled else None
        self._few = Sampler(parts.few, spec, view, "labelled batches") if parts.few else None
        self._features: dict[nn.Module, list[Tensor] | None] = {}  # one table per source

    def batch(self, step: int, stage: Stage) -> Batch:
        """Only the domains that the stage sees are drawn."""
        progress = torch.full((), step / self._loop.steps, dtype=torch.float64, device=self._device)
        drawn: dict[str, Any] = {"source": cast(Labelled, _NoSource())}
        if stage.sees != "target":
            drawn["source"], drawn["source_views"] = _draw(self.sources, step, stage.source_views)
            drawn["recall"] = partial(self._recall, step) if self._loop.augment == "none" else None
        if stage.sees != "source" and self.target:
            positions, (drawn["unlabelled"], *views) = self.target.draw(step, stage.target_views)
            drawn |= {"target_rows": send(positions, self._device), "target_views": tuple(views)}
        if stage.sees != "source" and self._few:
            drawn["few"], _ = _draw([self._few], step, ())
        return Batch(step, progress, source_domains=len(self.sources), **drawn)

    def _recall(self, step: int, network: nn.Module, steps: int) -> Tensor | None:
        if network not in self._features:
            self._features[network] = self._tabulate(network, steps)
        if (tables := self._features[network]) is None:
            return None
        return joined([
            table[send(source.batches.positions(step), self._device)]
            for source, table in zip(self.sources, tables, strict=True)
        ])  # fmt: skip

    def _tabulate(self, network: nn.Module, steps: int) -> list[Tensor] | None:
        """All at once and in a fixed order, so that a resumed trial gets the same bits."""
        size, count = self._loop.batch_size, sum(len(source.part) for source in self.sources)
        if count >= steps * size * len(self.sources):
            return None
        sample = network(next(self.sources[0].images.in_order(1)))
        if count * sample.nbytes > MOST_FEATURE_BYTES:
            return None
        return [
            torch.cat([network(images) for images in source.images.in_order(size)])
            for source in self.sources
        ]


class Sampler:
    """Draws each step's images from one part of a domain."""

    def __init__(self, part: Part, spec: TrialSpec, view: View, purpose: str = "batches") -> None:
        seed = derive_seed(spec.seed, purpose, part.store.manifest.domain)
        self.part, self.images, self._augment = part, images_of(part, view), spec.loop.augment
        self.batches = Batches(self.images, spec.loop.batch_size, self._augment, seed)

    def draw(self, step: int, views: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """This step's positions in the part; and their images, followed by each further view."""
        positions = self.batches.positions(step)
        further = [self._augment if name == TASK_VIEW else name for name in views]
        return positions, self.batches.views(positions, step, further)


def with_labels(pieces: Sequence[tuple[Part, Tensor, Tensor]]) -> Labelled:
    """Joins images of several parts. Each piece is a part, positions in it, and their images."""
    labels, poses = [], []
    for part, positions, _ in pieces:
        rows = part.rows[positions.numpy()]
        labels.append(torch.from_numpy(part.store.labels[rows]).long())
        if part.store.poses is not None:
            poses.append(torch.from_numpy(part.store.poses[rows]))
    images = joined([drawn for *_, drawn in pieces])
    return Labelled(
        images,
        send(joined(labels), images.device),
        send(joined(poses), images.device) if poses else None,
    )


def _draw(
    samplers: Sequence[Sampler], step: int, views: Sequence[str]
) -> tuple[Labelled, tuple[Tensor, ...]]:
    pieces, further = [], []
    for sampler in samplers:
        positions, (images, *others) = sampler.draw(step, views)
        pieces.append((sampler.part, positions, images))
        further.append(others)
    return with_labels(pieces), tuple(map(joined, zip(*further, strict=True)))


class _NoSource:
    """`Batch.source` in a stage that sees no source image. Reading it explains why it is empty."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(NO_SOURCE)
