"""The prepared store: a domain decoded once, memory-mapped by every trial on the node.

    <data>/<suite>/<domain>.json             the manifest; writing it commits the domain
    <data>/<suite>/<domain>-<fingerprint>/   pixels.bin, index.parquet and that manifest

The index orders images by a hash of their pixels, so that no position gives a label away.
"""

import io
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from dabench.datasets.store.integrity import PIXELS, check_store, image_digest, read_index
from dabench.datasets.store.manifest import Manifest, class_warnings, read_manifest, store_path
from dabench.errors import InputError

__all__ = ["Manifest", "Store", "class_warnings", "read_manifest", "store_path"]


class Store:
    """A prepared domain, checked and open for reading. Rows are numbered in the index's order."""

    open_set = False  # whether its last class is `unknown`; see `label_sets.py`

    def __init__(self, data_dir: Path, suite: str, domain: str, fingerprint: str) -> None:
        folder = data_dir / store_path(suite, domain, fingerprint)
        if not folder.is_dir():
            raise InputError(f"{folder} is gone: {suite}/{domain} was removed or prepared anew.")
        self.manifest = check_store(data_dir, suite, domain, fingerprint)
        self._index = index = read_index(folder)
        self._bytes = np.memmap(folder / PIXELS, np.uint8, "r")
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
        """Each row's file name, or "". A name may reveal the class, so no method may see it."""
        return self._index["name"].to_numpy()

    @cached_property
    def digests(self) -> list[str]:
        """Each row's content, hashed. The same image has the same digest in every store."""
        ends = np.cumsum(self._index["length"].to_numpy()[np.argsort(self._positions)]).tolist()
        content = self._bytes.data
        in_file = [image_digest(content[start:end]) for start, end in pairwise([0, *ends])]
        return [in_file[position] for position in self._positions]

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        """These rows' images: uint8, rows × height × width × channels."""
        if self.manifest.encoding == "raw":
            return np.asarray(self._bytes.reshape(-1, *self.manifest.shape)[self._positions[rows]])
        pixels = np.empty((len(rows), *self.manifest.shape), np.uint8)
        for image, content in zip(pixels, self.jpegs(rows), strict=True):
            image[:] = np.atleast_3d(np.asarray(Image.open(io.BytesIO(content.tobytes()))))
        return pixels

    def jpegs(self, rows: np.ndarray) -> list[np.ndarray]:
        """These rows' JPEG files, for a store whose encoding is `jpeg`."""
        return [self._bytes[self._offsets[i] : self._offsets[i + 1]] for i in self._positions[rows]]
