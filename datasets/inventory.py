"""What `data list` reports of each domain."""

from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.prepare import prepare_command
from dabench.datasets.store import Manifest, read_manifest
from dabench.datasets.suite import Domain, Split, Suite


@dataclass(frozen=True)
class DomainState:
    suite: str
    domain: str
    state: str  # `missing`, or the prepared data's origin
    published_counts: dict[Split, int]
    licence: str
    citation: str
    homepage: str
    command: str
    manifest: Manifest | None


def describe(suite: Suite, domain: Domain, data_dir: Path) -> DomainState:
    manifest = read_manifest(data_dir, suite.name, domain.name)
    return DomainState(
        suite.name,
        domain.name,
        manifest.origin if manifest else "missing",
        dict(domain.counts),
        domain.licence,
        domain.citation,
        domain.homepage,
        prepare_command(suite, domain.name),
        manifest,
    )
