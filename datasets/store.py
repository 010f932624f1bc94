"""The prepared store: a domain decoded once, memory-mapped by every trial on the node.

    <data>/<suite>/<domain>.json             the manifest; writing it commits the domain
    <data>/<suite>/<domain>-<fingerprint>/   pixels.bin, index.parquet and that manifest

The index orders images by a hash of their pixels, so that no position gives a label away.
"""

import hashlib
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dabench.datasets.suite import UNLABELLED, Example, Origin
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


def manifest_path(suite: str, domain: str) -> str:
    return f"{suite}/{domain}.json"


def store_path(suite: str, domain: str, fingerprint: str) -> str:
    return f"{suite}/{domain}-{fingerprint}"


def read_manifest(data_dir: Path, suite: str, domain: str) -> Manifest | None:
    """The manifest of a prepared domain, or None if it has not been prepared."""
    path = data_dir / manifest_path(suite, domain)
    return _parse_manifest(path) if path.exists() else None


def _parse_manifest(path: Path) -> Manifest:
    fields = json.loads(path.read_bytes())
    if fields["format"] > FORMAT:
        raise InputError(
            f"{path} has data format {fields['format']}, and this dabench reads up to {FORMAT}. "
            "Upgrade dabench."
        )
    return Manifest(**fields)


class Store:
    """A prepared domain, open for reading. Rows count in the index's order."""

    def __init__(self, data_dir: Path, suite: str, domain: str, fingerprint: str) -> None:
        folder = data_dir / store_path(suite, domain, fingerprint)
        self.manifest = _parse_manifest(folder / "manifest.json")
        index = pq.read_table(folder / "index.parquet")
        self.labels: np.ndarray = index["label"].to_numpy()
        self.splits: np.ndarray = index["split"].to_numpy()
        self.groups: np.ndarray = index["group"].to_numpy()
        poses = index["pose"]
        self.poses = None if poses.null_count else np.array(poses.to_pylist(), np.float32)
        self._positions = index["position"].to_numpy()
        self._pixels = np.memmap(
            folder / "pixels.bin", np.uint8, "r", shape=(len(index), *self.manifest.shape)
        )

    def __len__(self) -> int:
        return len(self.labels)

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        """These rows' images: uint8, rows × height × width × channels."""
        return np.asarray(self._pixels[self._positions[rows]])


def write_store(
    data_dir: Path,
    suite: str,
    domain: str,
    classes: Iterable[str],
    examples: Iterable[Example],
    origin: Callable[[Mapping[str, int]], Origin],
) -> Manifest:
    """Store a domain whole or not at all. `origin` judges it by its counts."""
    (data_dir / suite).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data_dir / suite, prefix=f".{domain}-") as temporary:
        staging = Path(temporary, "store")
        staging.mkdir()
        rows, shape = [], ()
        with (staging / "pixels.bin").open("wb") as file:
            for position, example in enumerate(examples):
                shape = example.pixels.shape
                content = example.pixels.tobytes()
                file.write(content)
                digest = hashlib.sha256(content).hexdigest()[:32]
                e = example
                rows.append((digest, e.split, e.group, e.label, e.pose, e.name, position))
        rows.sort()
        _, splits, groups, labels, poses, names, positions = zip(*rows, strict=True)
        # A group is known by its first row, because its name may hold a class.
        first_row: dict[str, int] = {}
        group_ids = [first_row.setdefault(g, row) if g else row for row, g in enumerate(groups)]
        index = {"split": splits, "group": group_ids, "label": labels, "pose": poses}
        pq.write_table(
            pa.table({**index, "name": names, "position": positions}), staging / "index.parquet"
        )
        classes = list(classes)
        content = json.dumps([classes, shape, [row[0] for row in rows], index]).encode()
        counts = dict(sorted(Counter(splits).items(), reverse=True))
        manifest = Manifest(
            suite,
            domain,
            hashlib.sha256(content).hexdigest()[:16],
            classes,
            list(shape),
            counts,
            labelled=any(label != UNLABELLED for label in labels),
            origin=origin(counts),
        )
        (staging / "manifest.json").write_text(json.dumps(asdict(manifest)))
        shutil.copy(staging / "manifest.json", temporary)
        folder = data_dir / store_path(suite, domain, manifest.fingerprint)
        if not folder.exists():
            staging.rename(folder)
        Path(temporary, "manifest.json").replace(data_dir / manifest_path(suite, domain))
    return manifest
