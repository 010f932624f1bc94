"""Whether prepared data is the publisher's own."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

from dabench.datasets.files import Files
from dabench.datasets.store import Manifest
from dabench.datasets.suite import Domain


def judge(manifest: Manifest, domain: Domain, files: Files, as_published: bool) -> Manifest:
    """`as_published` is the user's word for files that no checksum can vouch for."""
    if domain.stand_in:
        return replace(manifest, origin="stand_in")
    if manifest.fingerprint == domain.fingerprint:
        return replace(manifest, origin="official")
    differences = [
        f"{manifest.counts.get(split, 0):,} {split} images, where {count:,} were published"
        for split, count in domain.counts.items()
        if manifest.counts.get(split, 0) != count
    ]
    differences += [
        f"built from a modified {name}"
        for name in domain.needs
        if files.prepared(name).manifest.origin != "official"
    ]
    differences += [
        f"not read from a file with the checksum of {file.name}"
        for file in domain.files
        if file.checksum and not as_published and not _was_used(file.checksum, files)
    ]
    if manifest.skipped:
        differences.append(f"{manifest.skipped:,} unreadable images skipped")
    origin = "modified" if differences else "official"
    return replace(manifest, origin=origin, differences=differences)  # type: ignore[arg-type]


def _was_used(checksum: str, files: Files) -> bool:
    algorithm, digest = checksum.split(":")
    return any(
        path.is_file() and _digest(path, algorithm, path.stat().st_ctime_ns) == digest
        for path in files.used
    )


@cache  # one archive often holds all the domains of a suite
def _digest(path: Path, algorithm: str, _changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
