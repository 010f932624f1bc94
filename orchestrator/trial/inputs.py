"""What a trained model needs to know about its data, so that it loads without the data folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dabench.datasets.loading.batches import View
from dabench.datasets.loading.derived import Derived
from dabench.methods import Problem
from dabench.methods.networks.backbones import find_backbone
from dabench.orchestrator.records.hparams import LoopSettings
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.parts import Parts


@dataclass(frozen=True)
class Inputs:
    stored_shape: list[int]  # of the target's images: height, width, channels
    channels: int  # that the network reads
    sources: int
    pose: bool
    target_images: int = 0
    frozen_width: int = 0
    classes: int = 0  # of the labelled images, if the task has one more answer, `unknown`
    scales: Sequence[Any] = ()  # by which the target's image files were read: `datasets.scales`
    encoding: str = "raw"  # of the target's store

    def problem(
        self,
        spec: TrialSpec,
        answers: Sequence[str],
        pretrained: Mapping[str, Tensor] | None = None,
        text: Tensor | None = None,
    ) -> Problem:
        return Problem(
            len(classes := self.classes_among(answers)),
            self.channels,
            spec.loop.image_size,
            spec.loop.steps,
            self.sources,
            self.pose,
            pretrained,
            self.target_images,
            self.frozen_width,
            spec.names_of(classes),
            text,
        )

    def classes_among(self, answers: Sequence[str]) -> Sequence[str]:
        return answers[: self.classes or None]


def view_of(loop: LoopSettings, backbone: str, channels: int, device: str) -> View:
    interpolation = find_backbone(backbone).interpolation
    return View(loop.image_size, channels, torch.device(device), loop.centre_crop, interpolation)


def inputs_of(parts: Parts) -> Inputs:
    stores, target = [part.store for part in parts.labelled], parts.scored.store
    pose = bool(stores) and all(store.poses is not None for store in stores)
    taught = len(stores[0].manifest.classes if stores else target.manifest.classes[:-1])
    return Inputs(
        target.manifest.shape,
        parts.channels,
        len(stores),
        pose,
        len(parts.unlabelled or ()),
        target.vectors.shape[1] if isinstance(target, Derived) else 0,
        taught if target.open_set else 0,
        target.manifest.scales,
        target.manifest.encoding,
    )
