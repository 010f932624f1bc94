"""Vectors in the data folder, found by the digest of what each was computed from.

    <data>/_features/<folder>/<file>.safetensors

A folder's name is a hash of all else that decides its vectors. A file's checksum covers that name,
so a file in the wrong folder counts as damaged. No file holds a label.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from dabench.atomic import write_whole
from dabench.orchestrator.records.spec import name_by_content

FILE_ROWS = 128  # many workers can share a domain, and a kill loses one file at most
DAMAGE = SafetensorError, OSError, ValueError, KeyError, TypeError

Found = dict[str, np.ndarray]  # by digest


def folder_for(recipe: Mapping[str, Any]) -> str:
    return f"_features/{name_by_content(recipe)}"


def file_for(folder: str, digests: Sequence[str]) -> str:
    return f"{folder}/{name_by_content({'digests': list(digests)})}.safetensors"


def pack(folder: str, digests: Sequence[str], vectors: np.ndarray) -> bytes:
    keys = np.stack([np.frombuffer(bytes.fromhex(digest), np.uint8) for digest in digests])
    return save({"digests": keys, "vectors": vectors, "sha256": _checksum(folder, keys, vectors)})


def unpack(folder: str, content: bytes | None) -> Found:
    """Empty if the file is missing, damaged or another folder's."""
    with suppress(*DAMAGE):
        file = load(content or b"")
        if np.array_equal(file["sha256"], _checksum(folder, file["digests"], file["vectors"])):
            return dict(zip(_as_text(file["digests"]), file["vectors"], strict=True))
    return {}


class Shelf:
    """What a folder holds now. A file is read whole only when one of its vectors is asked for."""

    def __init__(self, data_dir: Path, folder: str) -> None:
        self._read = cache(partial(_read, folder))
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in sorted((data_dir / folder).glob("*.safetensors")):
            with suppress(*DAMAGE), safe_open(path, "numpy") as file:
                for digest in _as_text(file.get_tensor("digests")):
                    self._paths[digest].append(path)

    def find(self, digests: Iterable[str]) -> Found:
        return {
            digest: held[digest]
            for digest in digests
            for held in map(self._read, self._paths.get(digest, ()))
            if digest in held
        }


def missing_rows(digests: Sequence[str], known: Collection[str]) -> list[list[int]]:
    """One row for each digest that is not known, in lists that fill a file each."""
    rows = [*{digest: row for row, digest in enumerate(digests) if digest not in known}.values()]
    return [rows[start : start + FILE_ROWS] for start in range(0, len(rows), FILE_ROWS)]


def look_up_or_compute(
    data_dir: Path, folder: str, digests: Sequence[str], compute: Callable[[list[int]], np.ndarray]
) -> np.ndarray:
    """A vector per digest. `compute` takes the rows of those that are missing."""
    found = Shelf(data_dir, folder).find(digests)
    for rows in missing_rows(digests, found):
        new, vectors = [digests[row] for row in rows], compute(rows)
        found |= zip(new, vectors, strict=True)
        with suppress(OSError):  # a folder that cannot be written costs only time
            write_whole(data_dir / file_for(folder, new), pack(folder, new, vectors))
    return np.stack([found[digest] for digest in digests])


def _read(folder: str, path: Path) -> Found:
    with suppress(OSError):
        return unpack(folder, path.read_bytes())
    return {}


def _as_text(keys: np.ndarray) -> list[str]:
    return [key.tobytes().hex() for key in keys]


def _checksum(folder: str, keys: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    described = f"{folder} {keys.shape} {vectors.dtype} {vectors.shape}".encode()
    digest = hashlib.sha256(described + keys.tobytes() + vectors.tobytes()).digest()
    return np.frombuffer(digest, np.uint8)
