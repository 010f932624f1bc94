"""The prepared store: a domain decoded once, memory-mapped by every trial on the node.

    <data>/<suite>/<domain>.json             the manifest; writing it commits the domain
    <data>/<suite>/<domain>-<fingerprint>/   pixels.bin, index.parquet and that manifest

The index orders images by a hash of their pixels, so that no position gives a label away.
"""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from dabench.datasets.suite import Encoding, Origin
from dabench.errors import InputError

FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    suite: str
    domain: str
    fingerprint: str
    classes: list[str]
    shape: list[int]  # height, width, channels
    counts: dict[str, int]
    labelled: bool
    origin: Origin
    format: int = FORMAT
    encoding: Encoding = "raw"
    differences: list[str] = field(default_factory=list)  # why it is `modified`
    skipped: int = 0  # unreadable images that were left out
    absent_classes: dict[str, list[str]] = field(default_factory=dict)  # by split
    pixel_mean: float | None = None  # of 255
    pixel_range: list[int] = field(default_factory=list)


def manifest_path(suite: str, domain: str) -> str:
    return f"{suite}/{domain}.json"


def store_path(suite: str, domain: str, fingerprint: str) -> str:
    return f"{suite}/{domain}-{fingerprint}"


def read_manifest(data_dir: Path, suite: str, domain: str) -> Manifest | None:
    """The manifest of a prepared domain, or None if it has not been prepared."""
    path = data_dir / manifest_path(suite, domain)
    return _parse_manifest(path) if path.exists() else None


def _parse_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] <= FORMAT:
            return Manifest(**fields)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is damaged. Delete it and prepare the domain again.") from error
    raise InputError(
        f"{path} has data format {fields['format']}, and this dabench reads up to {FORMAT}. "
        "Upgrade dabench."
    )


def class_warnings(manifests: Sequence[Manifest]) -> list[str]:
    """A line for each split that lacks classes. Domains of different class maps are an error."""
    for manifest in manifests:
        if manifest.classes != manifests[0].classes:
            raise InputError(
                f"{manifest.suite}/{manifests[0].domain} and {manifest.suite}/{manifest.domain} "
                "have different classes. Prepare both from the same edition of the data."
            )
    return [
        f"{manifest.suite}/{manifest.domain} has no {split} images of {some_classes(classes)}."
        for manifest in manifests
        for split, classes in manifest.absent_classes.items()
    ]


def some_classes(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more classes" if len(names) > most else ""
    return ", ".join(names[:most]) + more


class Store:
    """A prepared domain, open for reading. Rows count in the index's order."""

    def __init__(self, data_dir: Path, suite: str, domain: str, fingerprint: str) -> None:
        import pyarrow.parquet as pq

        folder = data_dir / store_path(suite, domain, fingerprint)
        if not folder.is_dir():
            raise InputError(f"{folder} is gone: {suite}/{domain} was removed or prepared anew.")
        self.manifest = _parse_manifest(folder / "manifest.json")
        try:
            self._index = index = pq.ParquetFile(folder / "index.parquet").read()
            length = int(index["length"].to_numpy().sum())
            self._bytes = np.memmap(folder / "pixels.bin", np.uint8, "r", shape=length)
        except (OSError, ValueError) as error:  # such as a copy that was cut short
            raise InputError(
                f"{folder} is damaged ({error}). Delete it and prepare the domain again."
            ) from error
        self.labels: np.ndarray = index["label"].to_numpy()
        self.splits: np.ndarray = index["split"].to_numpy()
        self.groups: np.ndarray = index["group"].to_numpy()
        poses = index["pose"]
        self.poses = None if poses.null_count else np.array(poses.to_pylist(), np.float32)
        self._positions = index["position"].to_numpy()
        if self.manifest.encoding == "jpeg":
            lengths = index["length"].to_numpy()[np.argsort(self._positions)]
            self._offsets = np.concatenate([[0], np.cumsum(lengths)])

    @classmethod
    def open(cls, data_dir: Path, manifest: Manifest) -> "Store":
        return cls(data_dir, manifest.suite, manifest.domain, manifest.fingerprint)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def names(self) -> np.ndarray:
        """Each row's file name, or "". A name may hold a class, so it is sealed like a label."""
        return self._index["name"].to_numpy()

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        """These rows' images: uint8, rows × height × width × channels."""
        if self.manifest.encoding == "raw":
            return np.asarray(self._bytes.reshape(-1, *self.manifest.shape)[self._positions[rows]])
        pixels = np.empty((len(rows), *self.manifest.shape), np.uint8)
        for image, content in zip(pixels, self.jpegs(rows), strict=True):
            image[:] = np.atleast_3d(np.asarray(Image.open(io.BytesIO(content.tobytes()))))
        return pixels

    def jpegs(self, rows: np.ndarray) -> list[np.ndarray]:
        """These rows' files, in a store of JPEGs."""
        return [self._bytes[self._offsets[i] : self._offsets[i + 1]] for i in self._positions[rows]]
