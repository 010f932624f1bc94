"""What a trained model needs to know about its data, so that it loads without the data folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dabench.datasets.loading.batches import View
from dabench.methods import Problem
from dabench.orchestrator.records.hparams import LoopSettings
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.frozen import load_table, tables_of
from dabench.orchestrator.trial.hardware import Hardware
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

    def problem(
        self, classes: int, loop: LoopSettings, pretrained: Mapping[str, Tensor] | None = None
    ) -> Problem:
        return Problem(
            self.classes or classes,
            self.channels,
            loop.image_size,
            loop.steps,
            self.sources,
            self.pose,
            pretrained,
            self.target_images,
            self.frozen_width,
        )


def view_of(spec: TrialSpec, parts: Parts, data_dir: Path, hardware: Hardware) -> View:
    loop, device = spec.loop, hardware.device
    features = {t.domain: load_table(t, data_dir, device) for t in tables_of(spec, parts.channels)}
    return View(loop.image_size, parts.channels, torch.device(device), loop.centre_crop, features)


def inputs_of(parts: Parts, view: View) -> Inputs:
    stores = [part.store for part in parts.labelled]
    pose = all(store.poses is not None for store in stores)
    return Inputs(
        parts.scored.store.manifest.shape,
        parts.channels,
        len(stores),
        pose,
        len(parts.unlabelled or ()),
        next((table.shape[1] for table in view.features.values()), 0),
        len(stores[0].manifest.classes) if parts.scored.store.open_set else 0,
        parts.scored.store.manifest.scales,
    )
