"""Trials on generated images, which need no data set and no network.

GPU tests and benchmarks use them too, so this module imports only what the training loop does.
"""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image

from dabench.datasets.loading.streaming import Stream
from dabench.datasets.store.integrity import INDEX, PIXELS, fingerprint_of, image_digest
from dabench.datasets.store.manifest import INNER_COPY, Manifest, store_path, write_manifest
from dabench.datasets.store.store import Store
from dabench.datasets.suite import Encoding, Protocol, Task
from dabench.fields import from_stored
from dabench.methods import find_method
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.plugins.source import Plugin
from dabench.methods.registry import settings_class
from dabench.orchestrator.checks.stand_ins import random_weights, tiny_clip
from dabench.orchestrator.records.hparams import Hparams, LoopSettings
from dabench.orchestrator.records.spec import TrialSpec, weights_fingerprint, weights_path
from dabench.orchestrator.trial.hardware import Hardware

SUITE, CLASSES = "generated", list("0123456789")


@dataclass(frozen=True)
class GeneratedTask:
    """Source domains and a target. Each class is a blurred pattern; domains differ in contrast."""

    data_dir: Path
    stores: dict[str, Store]  # by domain; the last is the target

    @classmethod
    def write(
        cls,
        data_dir: Path,
        side: int = 16,
        channels: int = 1,
        train: int = 40,
        test: int = 10,
        sources: int = 1,
        poses: bool = False,
        encoding: Encoding = "raw",
    ) -> "GeneratedTask":
        """`train` and `test` count the images of each domain."""
        stores = {}
        for number, domain in enumerate([*(f"source{i}" for i in range(sources)), "target"]):
            random = np.random.RandomState(number)
            labels = random.permutation(train + test) % len(CLASSES)
            images = _draw(labels, side, channels, 1 / (1 + number), random)
            turns = random.normal(size=(len(labels), 4))
            turns /= np.linalg.norm(turns, axis=1, keepdims=True)
            columns = {
                "split": ["train"] * train + ["test"] * test,
                "label": labels,
                "pose": turns.tolist() if poses else [None] * len(labels),
            }
            stores[domain] = _write_store(data_dir, domain, images, columns, encoding)
        return cls(data_dir, stores)

    def random_weights(self, name: str) -> str:
        """Stores them for this backbone, as if they were pretrained. Returns their fingerprint."""
        content = random_weights(name, find_backbone(name).native_size)
        file = self.data_dir / weights_path(fingerprint := weights_fingerprint(content))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return fingerprint

    def spec(self, method: str, plugins: Iterable[Plugin] = (), **keys: Any) -> TrialSpec:
        """The method's defaults for the quickstart, then `keys`, which are not checked."""
        kind, (*sources, target) = find_method(method, plugins), self.stores
        task = Task(SUITE, tuple(sources), target, f"rest:{target}")
        side = self.stores[target].manifest.shape[0]
        steps = keys.get("steps", 4)
        loop = LoopSettings(steps, batch_size=4, eval_every=steps, image_size=side, weights="none")
        if kind.assumes.get("text_head"):
            clip = {"backbone": tiny_clip(side), "weights": self.random_weights(tiny_clip(side))}
            keys = {**kind.assumes, **clip, "steps": steps, "image_size": side, **keys}
        keys = {**kind.presets.get("quickstart", {}), **keys}
        keys = kind.needs(from_stored(settings_class(kind), keys), scopes=()) | keys
        hparams = Hparams(vars(loop) | vars(from_stored(settings_class(kind), keys)) | keys)
        data = {domain: store.manifest.fingerprint for domain, store in self.stores.items()}
        return TrialSpec(kind.name, kind.version, task, Protocol(), data, hparams, seed=0)


def seconds_per_streamed_jpeg(scratch: Path, hardware: Hardware) -> float:
    """For batches of 32 images of DomainNet's stored size."""
    store = GeneratedTask.write(scratch, 224, 3, 24, 8, sources=0, encoding="jpeg").stores["target"]
    stream, rows = Stream(store, torch.device(hardware.device)), np.arange(len(store))
    stream.read(rows)  # this one also starts the decoder
    return hardware.seconds(lambda: stream.read(rows), 5) / len(rows)


def _draw(
    labels: np.ndarray, side: int, channels: int, contrast: float, random: np.random.RandomState
) -> np.ndarray:
    """Smooth images, so that JPEG decoders agree on them as they do on photographs."""
    patterns = np.random.RandomState(0).uniform(-90, 90, (len(CLASSES), channels, 4, 4))
    coarse = 128 + contrast * patterns[labels] + random.uniform(-30, 30, patterns[labels].shape)
    positions = np.linspace(0, 3, side)
    enlarge = np.stack([np.interp(positions, range(4), unit) for unit in np.eye(4)], axis=1)
    images = [(enlarge @ image @ enlarge.T).astype(np.uint8) for image in coarse]
    return np.stack(images).transpose(0, 2, 3, 1)


def _write_store(
    data_dir: Path, domain: str, images: np.ndarray, columns: dict[str, Any], encoding: Encoding
) -> Store:
    """`dabench.datasets.prepare.staging` does this for real data, but it needs more packages."""
    contents = [_jpeg(image) if encoding == "jpeg" else image.tobytes() for image in images]
    rows, shape = np.arange(len(images)), list(images.shape[1:])
    places = {"position": rows, "length": list(map(len, contents))}
    index = pa.table(columns | places | {"group": rows, "name": [""] * len(rows)})
    fingerprint = fingerprint_of(CLASSES, shape, list(map(image_digest, contents)), index)
    counts = {split: columns["split"].count(split) for split in ("train", "test")}
    manifest = Manifest(
        SUITE, domain, fingerprint, CLASSES, shape, counts, True, "stand_in", encoding=encoding
    )
    (folder := data_dir / store_path(SUITE, domain, fingerprint)).mkdir(parents=True, exist_ok=True)
    (folder / PIXELS).write_bytes(b"".join(contents))
    pq.write_table(index, folder / INDEX)
    write_manifest(folder / INNER_COPY, manifest)
    return Store.open(data_dir, manifest)


def _jpeg(image: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(image.squeeze()).save(file, "JPEG", quality=90, subsampling="4:4:4")
    return file.getvalue()
