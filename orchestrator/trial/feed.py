"""The batches that a method is handed."""

import torch
from torch import Tensor

from dabench.datasets.batches import Batches, Images, View
from dabench.datasets.splits import Part
from dabench.methods import Batch, Labelled
from dabench.orchestrator.trial.parts import Parts
from dabench.orchestrator.trial.spec import TrialSpec
from dabench.seeds import derive_seed


class Feed:
    def __init__(self, spec: TrialSpec, parts: Parts, view: View) -> None:
        def batches(part: Part) -> Batches:
            seed = derive_seed(spec.seed, "batches", part.store.manifest.domain)
            return Batches(Images(part, view), spec.loop.batch_size, spec.loop.augment, seed)

        self._steps, self._device = spec.loop.steps, view.device
        self._sources = [(part, batches(part)) for part in parts.labelled]
        self._target = batches(parts.unlabelled) if parts.unlabelled else None

    def batch(self, step: int) -> Batch:
        images, labels, poses = [], [], []
        for part, batches in self._sources:
            positions = batches.positions(step)
            rows = part.rows[positions.numpy()]
            images.append(batches.images(positions, step))
            labels.append(torch.from_numpy(part.store.labels[rows]).long())
            if part.store.poses is not None:
                poses.append(torch.from_numpy(part.store.poses[rows]))
        source = Labelled(
            self._join(images), self._join(labels), self._join(poses) if poses else None
        )
        target = self._target.images(self._target.positions(step), step) if self._target else None
        return Batch(step, step / self._steps, source, target)

    def _join(self, tensors: list[Tensor]) -> Tensor:
        joined = tensors[0] if len(tensors) == 1 else torch.cat(tensors)
        return joined.to(self._device, non_blocking=True)
