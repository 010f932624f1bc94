"""Whether prepared data is the publisher's own."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

from dabench.datasets.files import Files
from dabench.datasets.store import Manifest
from dabench.datasets.suite import Domain

UNCHECKED = "not read from a file with the checksum of"


def judge(manifest: Manifest, domain: Domain, files: Files, as_published: bool) -> Manifest:
    """`as_published` is the user's word for files that no checksum can vouch for."""
    if domain.stand_in:
        return replace(manifest, origin="stand_in")
    if manifest.fingerprint == domain.fingerprint:
        return replace(manifest, origin="official")
    unchecked = [f for f in domain.files if not (f.checksum and _was_used(f.checksum, files))]
    differences = _count_differences(manifest, domain) if unchecked or not domain.files else []
    differences += [
        f"{UNCHECKED} {file.name}" for file in unchecked if file.checksum and not as_published
    ]
    differences += [
        f"built from a modified {name}"
        for name in domain.needs
        if files.prepared(name).manifest.origin != "official"
    ]
    if manifest.skipped:
        differences.append(f"{manifest.skipped:,} unreadable images skipped")
    if differences:
        return replace(manifest, origin="modified", differences=differences)
    return replace(manifest, origin="official")


def only_unchecked(manifest: Manifest) -> bool:
    """Whether the user's word is all that it lacks to be official."""
    differences = manifest.differences
    return bool(differences) and all(line.startswith(UNCHECKED) for line in differences)


def _count_differences(manifest: Manifest, domain: Domain) -> list[str]:
    return [
        f"{manifest.counts.get(split, 0):,} {split} images, where {count:,} were published"
        for split, count in domain.counts.items()
        if manifest.counts.get(split, 0) != count
    ]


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
