"""The manifest: what a prepared domain holds, and how it was prepared.

It is stored twice, beside its store and inside it, so that damage to one copy shows.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from dabench.errors import InputError
from dabench.fields import from_stored

Origin = Literal["official", "modified", "stand_in", "user"]
Encoding = Literal["raw", "jpeg"]

FORMAT = 2  # it only adds fields to format 1, whose release would take them for damage
SCALED_FORMAT = 3  # of a domain with `scales`, whose fingerprint older releases cannot compute
INNER_COPY = "manifest.json"
# The same content may be prepared twice, and the two copies may then differ in these fields. So
# the checksum guards them. Never extend this list: older installs compute the checksum too.
PREPARATION = ("origin", "differences", "skipped", "version", "needed_versions", "index_sha256")


@dataclass(frozen=True)
class Manifest:
    suite: str
    domain: str
    fingerprint: str
    classes: list[str]
    shape: list[int]  # height, width, channels
    counts: dict[str, int]  # images per split
    labelled: bool
    origin: Origin
    format: int = FORMAT
    encoding: Encoding = "raw"
    differences: list[str] = field(default_factory=list)  # why it is `modified`, for people to read
    skipped: int = 0  # unreadable images that were left out
    absent_classes: dict[str, list[str]] = field(default_factory=dict)  # per split
    pixel_mean: float | None = None  # on a scale of 0 to 255
    pixel_range: list[int] = field(default_factory=list)
    # The first release wrote neither these fields nor a checksum.
    version: int = 1  # of the reader that prepared the domain
    needed_versions: dict[str, int] = field(default_factory=dict)  # of the domains it is built on
    index_sha256: str = ""
    scales: list[list[Any]] = field(default_factory=list)  # each a `scales.Scale`


class DamagedData(InputError):
    """A file in the data folder is not as it was written."""

    def __init__(self, path: Path, cause: str, command: str) -> None:
        super().__init__(path, cause, command)
        self.path, self.cause, self.command = path, cause, command

    def __str__(self) -> str:
        return f"{self.path} is damaged ({self.cause}). To replace it, run: {self.command}"


def manifest_path(suite: str, domain: str) -> str:
    return f"{suite}/{domain}.json"


def store_path(suite: str, domain: str, fingerprint: str) -> str:
    return f"{suite}/{domain}-{fingerprint}"


def stores_in(suite_folder: Path) -> dict[Path, str]:
    """Each store of a suite, and the domain that it belongs to."""
    matches = {p: re.fullmatch(r"(.+)-[0-9a-f]{16}", p.name) for p in suite_folder.iterdir()}
    return {path: match[1] for path, match in matches.items() if match and path.is_dir()}


def download_command(suite: str, domain: str) -> str:
    """For a domain that cannot be downloaded, this command prints the one that gets it."""
    return f"dabench data prepare {suite}/{domain}"


def write_manifest(path: Path, manifest: Manifest) -> None:
    path.write_text(json.dumps(asdict(manifest) | {"checksum": _checksum(manifest)}))


def read_manifest(data_dir: Path, suite: str, domain: str) -> Manifest | None:
    """The manifest of a prepared domain, or None if it has not been prepared."""
    path = data_dir / manifest_path(suite, domain)
    if not path.exists():
        return None
    manifest = read_copy(path, suite, domain)
    inner = data_dir / store_path(suite, domain, manifest.fingerprint) / INNER_COPY
    # The store of a remote data folder may not have been copied to this machine yet.
    if inner.exists() and _content(read_copy(inner, suite, domain)) != _content(manifest):
        cause = f"it differs from its copy {inner}"
        raise DamagedData(path, cause, download_command(suite, domain))
    return manifest


def read_copy(path: Path, suite: str, domain: str) -> Manifest:
    """One copy of a manifest, not compared with the other."""
    command = download_command(suite, domain)
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > SCALED_FORMAT:
            raise InputError(
                f"{path} has data format {stored['format']}, and this dabench reads up to "
                f"{SCALED_FORMAT}. Upgrade dabench. "
                "If no newer one wrote the file, it is damaged: delete it."
            )
        manifest = from_stored(Manifest, stored)
    except (ValueError, TypeError, KeyError, FileNotFoundError) as error:
        raise DamagedData(path, "it cannot be read as a manifest", command) from error
    is_intact = stored.get("checksum") in (None, _checksum(manifest))
    if not is_intact or manifest.domain != domain or manifest.origin not in get_args(Origin):
        raise DamagedData(path, "a value in it has changed", command)
    return manifest


def _content(manifest: Manifest) -> dict[str, Any]:
    may_differ = "format", *PREPARATION
    return {name: value for name, value in vars(manifest).items() if name not in may_differ}


def _checksum(manifest: Manifest) -> str:
    values = [getattr(manifest, name) for name in ("fingerprint", *PREPARATION)]
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def class_warnings(manifests: Sequence[Manifest]) -> list[str]:
    """One line per split that lacks classes. Domains with different classes are an error."""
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
