"""Whether prepared data is the publisher's own. Only evidence about its content can show that."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from dabench.datasets.files.search import Files
from dabench.datasets.store.integrity import file_digest
from dabench.datasets.store.manifest import Manifest
from dabench.datasets.suite import Domain


def judge(manifest: Manifest, domain: Domain, files: Files, downloaded: bool) -> Manifest:
    """The manifest with its origin and, for `modified`, the reasons."""
    if domain.stand_in:
        return replace(manifest, origin="stand_in")
    if manifest.fingerprint == domain.fingerprint:
        return replace(manifest, origin="official")
    verified = [file for file in domain.files if file.checksum and _was_used(file.checksum, files)]
    differences = []
    if not domain.files or len(verified) < len(domain.files):
        differences += _count_differences(manifest, domain)
    if domain.files and not downloaded:
        differences += [
            f"not read from a file with the checksum of {file.name}"
            for file in domain.files
            if file.checksum and file not in verified
        ]
        if not any(file.checksum for file in domain.files):
            differences.append("no checksum of the publisher's files is known")
    differences += [
        f"built from a modified {name}"
        for name in domain.needs
        if files.prepared(name).manifest.origin != "official"
    ]
    if manifest.skipped:
        differences.append(f"{manifest.skipped:,} unreadable images skipped")
    if not differences:
        return replace(manifest, origin="official")
    if domain.fingerprint:
        differences.append("its content lacks the fingerprint of the published set")
    return replace(manifest, origin="modified", differences=differences)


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
    return file_digest(path, algorithm)
