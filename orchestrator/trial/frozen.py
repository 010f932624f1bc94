"""A frozen backbone's features. Each image passes once, whichever domains and suites hold it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from dabench.datasets.loading.batches import Images, View
from dabench.datasets.loading.derived import Derived
from dabench.datasets.loading.splits import Part
from dabench.datasets.store.store import Store
from dabench.methods.networks.encoder import Encoder
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.parts import Parts
from dabench.orchestrator.trial.pretrained import read_pretrained
from dabench.orchestrator.trial.products import quick_products
from dabench.orchestrator.trial.vector_files import FILE_ROWS, folder_for, look_up_or_compute

BATCH_SIZE = {"cpu": 8, "cuda": FILE_ROWS}
VERSION = 2  # raise it when a change here moves the features. That retrains the frozen trials.


@dataclass(frozen=True)
class Extractor:
    """All that decides an image's features, besides the image."""

    backbone: str
    backbone_definition: str
    backbone_versions: tuple[str, ...]
    weights: str
    image_size: int
    centre_crop: float
    channels: int
    precision: str

    @classmethod
    def of(cls, spec: TrialSpec, channels: int) -> Self:
        loop = spec.loop
        versions = tuple(part for part in spec.part_versions if part.startswith("backbone "))
        network = spec.hparams.backbone, spec.backbone_definition, versions, loop.weights
        return cls(*network, loop.image_size, loop.centre_crop, channels, loop.precision)

    def folder(self, shape: Sequence[int]) -> str:
        """For images that are stored in this shape, which their digests do not cover."""
        recipe = asdict(self) | {"shape": list(shape), "version": VERSION}
        del recipe["backbone_definition"]  # its hash is in the backbone's name
        return folder_for(recipe)

    def load(self, data_dir: Path, device: str) -> Callable[[Store, Sequence[int]], np.ndarray]:
        """A function from some rows of a domain to their features."""
        pretrained, size = read_pretrained(data_dir, self.weights), BATCH_SIZE[device]
        encoder = Encoder(self.backbone, self.channels, self.image_size, pretrained).eval()
        resizing = self.centre_crop, encoder.backbone.interpolation
        view = View(self.image_size, self.channels, torch.device(device), *resizing)
        encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.precision == "float32":
            encoder.network = encoder.backbone.for_inference(encoder.network)

        @torch.no_grad()
        def extract(store: Store, rows: Sequence[int]) -> np.ndarray:
            # The batch size and the thread count change the last bits, so neither ever varies.
            whole = np.pad(rows, (0, -len(rows) % size), "edge")
            batches = Images(Part(store, whole), view).in_order(size)
            with (
                Hardware(device, threads=1).configured(deterministic=True),
                torch.autocast(device, torch.bfloat16, enabled=self.precision == "bfloat16"),
                quick_products(device, self.precision),
            ):
                features = torch.cat([encoder(images).float().cpu() for images in batches])
            return features[: len(rows)].numpy()

        return extract


@dataclass(frozen=True)
class FeatureTable:
    """One domain's features: a row per image, in the store's order."""

    suite: str
    domain: str
    fingerprint: str
    extractor: Extractor

    def store(self, data_dir: Path) -> Store:
        return Store(data_dir, self.suite, self.domain, self.fingerprint)


def tables_of(spec: TrialSpec, channels: int) -> list[FeatureTable]:
    """One per domain of the task. There are none unless the trial's backbone is frozen."""
    return [
        FeatureTable(spec.task.suite, domain, fingerprint, Extractor.of(spec, channels))
        for domain, fingerprint in spec.data.items()
        if spec.hparams.frozen
    ]


def derive(spec: TrialSpec, parts: Parts, data_dir: Path, device: str) -> Parts:
    """The same parts of the derived domains, if the trial's backbone is frozen."""
    tables = {t.domain: load_table(t, data_dir, device) for t in tables_of(spec, parts.channels)}
    return parts.over(lambda old: Derived(old, tables[old.manifest.domain])) if tables else parts


@lru_cache(maxsize=8)  # a worker's next trial mostly reads the same domains
def load_table(table: FeatureTable, data_dir: Path, device: str) -> Tensor:
    """A grid computes its features beforehand. Without a grid, missing ones are computed here."""
    store, extract = table.store(data_dir), cache(lambda: table.extractor.load(data_dir, device))
    folder = table.extractor.folder(store.manifest.shape)
    found = look_up_or_compute(data_dir, folder, store.digests, lambda rows: extract()(store, rows))
    return torch.from_numpy(found)
