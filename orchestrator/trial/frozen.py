"""A frozen backbone's features: computed once per domain, and kept in the data folder.

    <data>/_features/<name>/<first row>.safetensors

The name is a hash of all that decides the features. A table is stored in shards, so that many
workers can compute it, and a kill loses one shard at most. A shard holds no label.
"""

import hashlib
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from dabench.datasets.loading.batches import Images, View
from dabench.datasets.loading.splits import Part
from dabench.datasets.store.store import Store
from dabench.methods.networks.encoder import Encoder
from dabench.orchestrator.records.spec import TrialSpec, name_by_content
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.pretrained import read_pretrained

SHARD_ROWS = 128
BATCH_SIZE = {"cpu": 8, "cuda": SHARD_ROWS}
VERSION = 1  # raise it when a change here moves the features. That retrains the frozen trials.


@dataclass(frozen=True)
class FeatureTable:
    """The recipe for one domain's features: one row per image, in the store's order."""

    suite: str
    domain: str
    fingerprint: str
    backbone: str
    backbone_definition: str
    backbone_versions: tuple[str, ...]
    weights: str
    image_size: int
    centre_crop: float
    channels: int
    precision: str

    @property
    def folder(self) -> str:
        content = asdict(self) | {"version": VERSION}
        del content["suite"], content["domain"]  # the same images under another name share it
        del content["backbone_definition"]  # its hash is in the backbone's name
        return f"_features/{name_by_content(content)}"

    def shards(self, images: int) -> dict[str, range]:
        """Each shard's path in the data folder, and its rows."""
        return {
            f"{self.folder}/{start:09}.safetensors": range(start, min(start + SHARD_ROWS, images))
            for start in range(0, images, SHARD_ROWS)
        }

    def store(self, data_dir: Path) -> Store:
        return Store(data_dir, self.suite, self.domain, self.fingerprint)

    def extractor(self, data_dir: Path, device: str) -> Callable[[range], bytes]:
        """A function from a shard's rows to its file."""
        store, pretrained = self.store(data_dir), read_pretrained(data_dir, self.weights)
        view = View(self.image_size, self.channels, torch.device(device), self.centre_crop)
        encoder = Encoder(self.backbone, self.channels, self.image_size, pretrained).eval()
        encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        @torch.no_grad()
        def extract(rows: range) -> bytes:
            batches = Images(Part(store, np.array(rows)), view).in_order(BATCH_SIZE[device])
            # Always one thread: the thread count changes the last bits, and trials share the table.
            with (
                Hardware(device, threads=1).configured(deterministic=True),
                torch.autocast(device, torch.bfloat16, enabled=self.precision == "bfloat16"),
            ):
                features = torch.cat([encoder(images).float().cpu() for images in batches])
            return save({_checksum(features): features})

        return extract


def tables_of(spec: TrialSpec, channels: int) -> list[FeatureTable]:
    """One per domain of the task. There are none unless the trial's backbone is frozen."""
    loop = spec.loop
    versions = tuple(part for part in spec.part_versions if part.startswith("backbone "))
    network = spec.hparams.backbone, spec.backbone_definition, versions, loop.weights
    view = loop.image_size, loop.centre_crop, channels, loop.precision
    return [
        FeatureTable(spec.task.suite, domain, fingerprint, *network, *view)
        for domain, fingerprint in spec.data.items()
        if spec.hparams.frozen
    ]


def read_shard(content: bytes | None) -> Tensor | None:
    """None if the shard is missing or damaged. Its one tensor is named by its checksum."""
    with suppress(SafetensorError, ValueError, KeyError, RuntimeError, TypeError):
        [(checksum, features)] = load(content or b"").items()
        return features if checksum == _checksum(features) else None
    return None


@lru_cache(maxsize=8)  # a worker's next trial mostly reads the same domains
def load_table(table: FeatureTable, data_dir: Path, device: str) -> Tensor:
    """A grid computes its tables beforehand. Without a grid, missing shards are computed here."""
    shards, extract = [], None
    for name, rows in table.shards(len(table.store(data_dir))).items():
        path = data_dir / name
        if (shard := read_shard(path.read_bytes() if path.exists() else None)) is None:
            extract = extract or table.extractor(data_dir, device)
            shard = read_shard(content := extract(rows))
            path.parent.mkdir(parents=True, exist_ok=True)
            (staged := path.with_name(f".{uuid.uuid4().hex}.part")).write_bytes(content)
            staged.replace(path)
        assert shard is not None
        shards.append(shard)
    return torch.cat(shards)


def _checksum(features: Tensor) -> str:
    described = f"{features.dtype} {tuple(features.shape)}".encode()
    return hashlib.sha256(described + features.numpy().tobytes()).hexdigest()
