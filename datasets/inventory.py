"""What `data list` reports of each domain."""

from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.prepare import prepare_command
from dabench.datasets.store import Manifest, read_manifest
from dabench.datasets.suite import Domain, Suite


@dataclass(frozen=True)
class DomainState:
    suite: str
    domain: str
    state: str  # `missing`, or the prepared data's origin
    published_counts: dict[str, int]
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
        {str(split): count for split, count in domain.counts.items()},
        domain.licence,
        domain.citation,
        domain.homepage,
        prepare_command(suite, domain.name),
        manifest,
    )
