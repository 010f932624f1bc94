"""The state of a domain in a data folder, and the command that changes it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dabench.datasets.registry import find_suite
from dabench.datasets.store.integrity import check_store
from dabench.datasets.store.manifest import (
    DamagedData,
    Manifest,
    download_command,
    manifest_path,
    read_manifest,
    store_path,
    stores_in,
)
from dabench.datasets.suite import Domain, Suite, add_command
from dabench.errors import InputError


class OutdatedData(InputError):
    """An older version of the domain's reader prepared it."""

    manifest: Manifest
    can_be_redone = False  # whether preparing it again needs none of the user's files


@dataclass(frozen=True)
class DomainState:
    """What `data list` reports."""

    suite: str
    domain: str
    state: str  # `missing`, `damaged`, `outdated`, or the prepared data's origin
    published_counts: dict[str, int]
    licence: str
    citation: str
    homepage: str
    command: str
    manifest: Manifest | None
    problem: str  # for `damaged` and `outdated`: the cause and the remedy


def describe(suite: Suite, domain: Domain, data_dir: Path, remote: bool) -> DomainState:
    manifest, problem = None, ""
    try:
        manifest = find_prepared(suite, domain.name, data_dir, remote)
        state: str = manifest.origin if manifest else "missing"
    except (DamagedData, OutdatedData) as error:
        state, problem = "damaged" if isinstance(error, DamagedData) else "outdated", str(error)
    return DomainState(
        suite.name,
        domain.name,
        state,
        {str(split): count for split, count in domain.counts.items()},
        domain.licence,
        domain.citation,
        domain.homepage,
        prepare_command(suite, domain.name),
        manifest,
        problem,
    )


def find_prepared(suite: Suite, name: str, data_dir: Path, remote: bool = False) -> Manifest | None:
    """The manifest of a domain that is fit to use, or None if the domain is not prepared.

    Raises `DamagedData` or `OutdatedData`. With `remote`, `data_dir` is this machine's copy of a
    remote folder and may lack the store, so only the manifest is read.
    """
    manifest = None
    try:
        if (manifest := read_manifest(data_dir, suite.name, name)) is None:
            return None
        if not remote and not _has_intact_store(manifest, suite, data_dir):
            return None
    except DamagedData as error:
        raise DamagedData(error.path, error.cause, _redo_command(suite, name, manifest)) from error
    if _is_outdated(manifest, suite, data_dir):
        command = _redo_command(suite, name, manifest)
        outdated = OutdatedData(
            f"{suite.name}/{name} was prepared by an older reader, whose output has changed since. "
            f"To prepare it again, run: {command}"
        )
        outdated.manifest = manifest
        outdated.can_be_redone = command == download_command(suite.name, name)
        raise outdated
    if manifest.fingerprint == suite.domain(name).fingerprint:  # an older dabench may not know it
        return replace(manifest, origin="official", differences=[])
    if manifest.origin == "official" and (doubts := _doubts(manifest, suite, data_dir)):
        return replace(manifest, origin="modified", differences=doubts)
    return manifest


def prepare_command(suite: Suite, domain: str) -> str:
    """The command that gets this domain."""
    if suite.added_from:
        return add_command(suite.name, suite.added_from)
    if not suite.domain(domain).downloadable:
        return from_command(suite, suite.domain(domain))
    return download_command(suite.name, domain)


def from_command(suite: Suite, domain: Domain) -> str:
    return f"dabench data prepare {name_to_prepare(suite, domain)} --from PATH"


def name_to_prepare(suite: Suite, domain: Domain) -> str:
    """`suite/domain`, or only `suite` where the same files hold all its domains."""
    together = all(other.files == domain.files for other in suite.domains)
    return suite.name if together else f"{suite.name}/{domain.name}"


def find_needed(name: str, suite: Suite, data_dir: Path) -> tuple[Suite, Domain]:
    """The `suite/domain` that a domain of `suite` names in `Domain.needs`."""
    suite_name, domain = name.split("/")
    owner = suite if suite_name == suite.name else find_suite(suite_name, data_dir)
    return owner, owner.domain(domain)


def _has_intact_store(manifest: Manifest, suite: Suite, data_dir: Path) -> bool:
    """False if the store has been deleted. A damaged one raises `DamagedData`."""
    place = suite.name, manifest.domain
    if (data_dir / store_path(*place, manifest.fingerprint)).is_dir():
        check_store(data_dir, *place, manifest.fingerprint)
        return True
    if manifest.domain in stores_in(data_dir / suite.name).values():
        cause = "it names another store than the one beside it"
        raise DamagedData(data_dir / manifest_path(*place), cause, download_command(*place))
    return False


def _redo_command(suite: Suite, name: str, manifest: Manifest | None) -> str:
    """A download would not give a `modified` copy back, so that needs the user's own files."""
    if manifest and manifest.origin == "modified" and suite.domain(name).files:
        return from_command(suite, suite.domain(name))
    return prepare_command(suite, name)


def _doubts(manifest: Manifest, suite: Suite, data_dir: Path) -> list[str]:
    """Why a stored `official` is not believed.

    Data format 1 gave that state for an archive's checksum, or for the published counts and the
    user's word. It did not record which, so only counts that differ prove the checksum.
    """
    domain = suite.domain(manifest.domain)
    counts_agree = all(manifest.counts.get(split) == n for split, n in domain.counts.items())
    is_other_content = domain.fingerprint not in ("", manifest.fingerprint)
    if manifest.format == 1 and is_other_content and counts_agree:
        return [
            "its content lacks the fingerprint of the published set, and the older dabench that "
            "prepared it kept no record of a checksum",
            f"to have it checked again, run `{from_command(suite, domain)}`",
        ]
    doubts = []
    for name in domain.needs:
        owner, needed = find_needed(name, suite, data_dir)
        with suppress(DamagedData):  # it is reported when that domain is used
            base = read_manifest(data_dir, owner.name, needed.name)
            if base and base.origin == "official" and _doubts(base, owner, data_dir):
                doubts.append(f"built from a modified {name}")
    return doubts


def _is_outdated(manifest: Manifest, suite: Suite, data_dir: Path) -> bool:
    domain = suite.domain(manifest.domain)
    return domain.version > manifest.version or any(
        version > manifest.needed_versions.get(name, 1)
        for name, version in _needed_versions(suite, domain, data_dir).items()
    )


def _needed_versions(suite: Suite, domain: Domain, data_dir: Path) -> dict[str, int]:
    """Today's reader version of every domain that this one is built on, directly or not."""
    versions: dict[str, int] = {}
    for name in domain.needs:
        owner, needed = find_needed(name, suite, data_dir)
        versions |= {name: needed.version} | _needed_versions(owner, needed, data_dir)
    return versions
