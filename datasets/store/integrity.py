"""A store's fingerprint, and the check that its files still have it."""

import hashlib
import json
import math
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dabench.datasets.store.manifest import (
    INNER_COPY,
    DamagedData,
    Manifest,
    download_command,
    read_copy,
    store_path,
)

if TYPE_CHECKING:
    import pyarrow as pa

PIXELS, INDEX = "pixels.bin", "index.parquet"
STORE_FILES = (PIXELS, INDEX, INNER_COPY)
QUICK_BYTES = 2**23  # a smaller store is hashed whenever it is opened
SLOW_BYTES = 2**30  # the user is told when a larger store is being hashed


def image_digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def fingerprint_of(
    classes: Sequence[str],
    shape: Sequence[int],
    digests: Sequence[str],
    index: "pa.Table",
    scales: Sequence[object] = (),
) -> str:
    """Covers all that training can see, and no file name. `digests` has one per row of `index`.

    It covers the scales too, because a trial's model reads new images by them.
    """
    columns = index.select(["split", "group", "label", "pose"]).to_pydict()
    content = [classes, shape, digests, columns, *scales]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def read_index(folder: Path) -> "pa.Table":
    import pyarrow.parquet as pq

    return pq.ParquetFile(folder / INDEX).read()


def check_store(data_dir: Path, suite: str, domain: str, fingerprint: str) -> Manifest:
    """The store's own manifest, once its files are known to give this fingerprint.

    A large store is hashed once per machine, and again only after one of its files has changed.
    """
    folder = data_dir / store_path(suite, domain, fingerprint)
    manifest = read_copy(folder / INNER_COPY, suite, domain)
    command = download_command(suite, domain)
    try:
        stats = [(folder / name).stat() for name in STORE_FILES]
    except FileNotFoundError as error:
        raise DamagedData(folder, f"{Path(error.filename).name} is missing", command) from error
    # Every write moves the ctime, even one that keeps the size and sets the mtime back.
    signature = str([(s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for s in stats]).encode()
    size, receipt = stats[0].st_size, _receipt_path(folder)
    with suppress(OSError):
        if receipt.read_bytes() == signature:
            return manifest
    if size > SLOW_BYTES:
        print(f"Checking {suite}/{domain} ({size / 1e9:.1f} GB), once.", file=sys.stderr)
    if cause := _find_damage(folder, manifest, fingerprint):
        raise DamagedData(folder, cause, command)
    if size > QUICK_BYTES:
        with suppress(OSError):  # a cache that cannot be written costs only time
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.write_bytes(signature)
    return manifest


def _find_damage(folder: Path, manifest: Manifest, fingerprint: str) -> str | None:
    if manifest.index_sha256 not in ("", file_digest(folder / INDEX)):
        return f"{INDEX} has changed"
    try:
        index = read_index(folder)
        index.validate(full=True)
        positions, lengths, _ = (index[name].to_numpy() for name in ("position", "length", "name"))
        in_file_order = np.argsort(positions)
        if not np.array_equal(positions[in_file_order], np.arange(len(index))):
            return f"{INDEX} has changed"
        lengths = lengths[in_file_order].tolist()
        if (size := (folder / PIXELS).stat().st_size) != sum(lengths):
            return f"{PIXELS} has {size:,} bytes, not {sum(lengths):,}"
        with (folder / PIXELS).open("rb") as file:
            digests = [image_digest(file.read(length)) for length in lengths]
        digests = [digests[position] for position in positions]
        found = fingerprint_of(manifest.classes, manifest.shape, digests, index, manifest.scales)
    except PermissionError:
        raise
    except Exception:  # Parquet's reader fails on damaged bytes in many ways
        return "its files cannot be read"
    is_raw = set(lengths) == {math.prod(manifest.shape)}
    if manifest.encoding != "jpeg" and not (manifest.encoding == "raw" and is_raw):
        return f"{INNER_COPY} has changed"
    if not found == manifest.fingerprint == fingerprint:
        return "its content no longer gives its fingerprint"
    return None


def _receipt_path(folder: Path) -> Path:
    """Where a passed check is noted: in the user's cache, as the data folder may be read-only."""
    # Not found with platformdirs, because the training loop must run without that package.
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    cache = Path(os.environ.get("DABENCH_CACHE") or Path(caches, "dabench"))
    return cache / ".cache/checked" / hashlib.sha256(bytes(folder.resolve())).hexdigest()[:32]
