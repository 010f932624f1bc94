"""From a publisher's files to the prepared store."""

from pathlib import Path

from filelock import FileLock

from dabench.datasets.store import Manifest, read_manifest, write_store
from dabench.datasets.suite import Suite
from dabench.errors import InputError


def prepare_command(suite: Suite, domain: str) -> str:
    """The command that gets this domain."""
    return f"dabench data prepare {suite.name}/{domain}"


def prepare(suite: Suite, name: str, data_dir: Path, source: Path | None = None) -> Manifest:
    """Prepare a domain from `source`; without one, fetch it unless it is there already."""
    domain = suite.domain(name)
    (data_dir / suite.name).mkdir(parents=True, exist_ok=True)
    with FileLock(data_dir / suite.name / f".{name}.lock"):
        if source is None and (manifest := read_manifest(data_dir, suite.name, name)):
            return manifest
        if source is None and domain.files:
            raise InputError(f"Run: {prepare_command(suite, name)} --from PATH")
        return write_store(
            data_dir,
            suite.name,
            name,
            suite.classes,
            domain.read(source or data_dir),
            lambda counts: "stand_in" if domain.stand_in else "modified",
        )
