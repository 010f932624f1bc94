"""From a publisher's files to the prepared store."""

import shutil
import struct
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dabench.datasets.files.archives import DAMAGE, DamagedArchive, is_archive
from dabench.datasets.files.search import Files, NotAvailable
from dabench.datasets.prepare.inventory import (
    OutdatedData,
    find_needed,
    find_prepared,
    from_command,
    name_to_prepare,
    prepare_command,
)
from dabench.datasets.prepare.origin import judge
from dabench.datasets.prepare.staging import commit, scratch_folder, stage, unreadable_error
from dabench.datasets.store.manifest import DamagedData, Manifest
from dabench.datasets.store.store import Store
from dabench.datasets.suite import Domain, PublishedFile, Suite
from dabench.errors import InputError

__all__ = ["Options", "prepare", "prepare_command", "prepare_each"]

# What parsers raise on a file that is not in the publisher's format.
MALFORMED = (*DAMAGE, ValueError, LookupError, struct.error)
DOWNLOADS = ".downloads"  # hidden, so that it is not published with a remote data folder
Reading = Callable[[Sequence[Path], bool], Manifest]


class OtherContent(InputError):
    """A download does not hold the published images."""


@dataclass(frozen=True)
class Options:
    skip_unreadable: bool = False
    renew: bool = False  # download damaged or outdated data again, and do not refuse it


def prepare(suite: Suite, name: str, data_dir: Path, source: Path | None = None) -> Manifest:
    """Prepare a domain from `source`; without one, fetch it unless it is there already."""
    [outcome] = prepare_each(suite, [name], data_dir, source, Options())
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def prepare_each(
    suite: Suite, names: Sequence[str], data_dir: Path, source: Path | None, options: Options
) -> Generator[Manifest | InputError, None, None]:
    """Per domain, its manifest or the error that stopped it. An archive is unpacked only once."""
    sources = [_search_root(source)] if source else []
    preparation = None
    with ExitStack() as stack:
        for name in names:
            try:
                if not source and (manifest := _reusable(suite, name, data_dir, options.renew)):
                    yield manifest
                    continue
                if preparation is None:  # only now, so that a prepared folder may be read-only
                    scratch = stack.enter_context(scratch_folder(data_dir, suite.name))
                    preparation = _Preparation(suite, data_dir, scratch, sources, options)
                yield preparation.get(suite.domain(name), source is not None, options.renew)
            except InputError as error:
                yield error


class _Preparation:
    """The work on one suite, under its lock."""

    def __init__(
        self, suite: Suite, data_dir: Path, scratch: Path, sources: list[Path], options: Options
    ) -> None:
        self._suite, self._data_dir, self._scratch = suite, data_dir, scratch
        self._sources, self._options = sources, options
        self._files: dict[tuple[Path, ...], Files] = {}
        self._failed: dict[tuple[PublishedFile, ...], str] = {}  # domains share downloads

    def get(self, domain: Domain, from_source: bool, renew: bool) -> Manifest:
        # Another process may have prepared the domain while this one waited for the lock.
        if not from_source and (done := _reusable(self._suite, domain.name, self._data_dir, renew)):
            return done
        stores = {name: Store.open(self._data_dir, self._needed(name)) for name in domain.needs}
        staged = self._scratch / f"staged-{domain.name}"
        read = partial(self._read, staged, domain, stores)
        manifest = read(self._sources, False) if from_source else self._fetch(domain, read)
        manifest = replace(manifest, needed_versions=_versions_in(stores))
        commit(staged, manifest, self._data_dir)
        return manifest

    def _fetch(self, domain: Domain, read: Reading) -> Manifest:
        """From the publisher's files, or else from the first mirror that has the same content."""
        from dabench.datasets.prepare.download import NotDownloaded, download

        suite, by_hand = self._suite, _by_hand(self._suite, domain)
        if not domain.downloadable:
            name = name_to_prepare(suite, domain)
            raise NotAvailable(f"{name} has no direct download.\n{by_hand}")
        folder = self._data_dir / suite.name / DOWNLOADS
        for files in (files for files in domain.downloads if files not in self._failed):
            try:
                paths = [download(file, folder) for file in files]
                return _believed(domain, files, partial(read, paths, files == domain.files))
            except NotDownloaded as error:
                self._failed[files] = str(error)
            except (DamagedArchive, OtherContent) as error:
                self._failed[files] = str(error)
                for file in files:  # or the next try would reuse them
                    (folder / file.name).unlink(missing_ok=True)
        raise InputError("\n".join([*(self._failed[files] for files in domain.downloads), by_hand]))

    def _read(
        self,
        staged: Path,
        domain: Domain,
        stores: Mapping[str, Store],
        sources: Sequence[Path],
        from_publisher: bool,
    ) -> Manifest:
        unpacked = self._scratch / f"unpacked-{len(self._files)}"
        files = self._files.setdefault(tuple(sources), Files(sources, unpacked))
        files.published, files.stores = [file.name for file in domain.files], stores
        files.used.clear()
        shutil.rmtree(staged, ignore_errors=True)  # what an earlier address gave
        return judge(self._stage(staged, domain, files), domain, files, from_publisher)

    def _stage(self, folder: Path, domain: Domain, files: Files) -> Manifest:
        suite, unreadable = self._suite, list[str]()
        try:
            classes = suite.read_classes(files) if suite.read_classes else suite.classes
            manifest = stage(folder, suite.name, domain, classes, domain.read(files), unreadable)
        except MALFORMED as error:
            raise InputError(
                f"Cannot read {suite.name}/{domain.name} from "
                f"{', '.join(map(str, files.sources))}: {type(error).__name__}: {error}"
            ) from error
        if unreadable and not self._options.skip_unreadable:
            raise unreadable_error(unreadable)
        if manifest is None:
            raise files.missing(f"image of {suite.name}/{domain.name}")
        return manifest

    def _needed(self, name: str) -> Manifest:
        """`--from` holds only the domain that was asked for, so a needed one is downloaded."""
        owner, domain = find_needed(name, self._suite, self._data_dir)
        if owner is self._suite:
            return self.get(domain, from_source=False, renew=False)
        return prepare(owner, domain.name, self._data_dir)


def _believed(
    domain: Domain, files: Sequence[PublishedFile], read: Callable[[], Manifest]
) -> Manifest:
    """Where a checksum cannot vouch for a download, the domain's fingerprint must."""
    if not domain.fingerprint or all(file.checksum for file in files):
        return read()
    refusal = f"{files[0].urls[0]} does not give the published {domain.name}"
    try:
        manifest = read()
    except InputError as error:
        raise OtherContent(f"{refusal}: {error}") from error
    if manifest.fingerprint != domain.fingerprint:
        raise OtherContent(f"{refusal}: its content has another fingerprint.")
    return manifest


def _reusable(suite: Suite, name: str, data_dir: Path, renew: bool) -> Manifest | None:
    """The prepared domain, or None if it is to be prepared now."""
    try:
        return find_prepared(suite, name, data_dir)
    except (DamagedData, OutdatedData) as error:
        if renew or (isinstance(error, OutdatedData) and error.can_be_redone):
            return None
        raise


def _versions_in(stores: Mapping[str, Store]) -> dict[str, int]:
    """The reader versions that prepared these stores, and the stores that they were built on."""
    versions: dict[str, int] = {}
    for name, store in stores.items():
        versions |= {name: store.manifest.version} | store.manifest.needed_versions
    return versions


def _search_root(source: Path) -> Path:
    """For a file that is no archive, its folder: the set's other files lie there."""
    source = source.expanduser().resolve()
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.suffix.lower() in (".rar", ".7z"):
        raise InputError(f"{source} is not a zip or tar archive. Unpack it and give the folder.")
    return source if source.is_dir() or is_archive(str(source)) else source.parent


def _by_hand(suite: Suite, domain: Domain) -> str:
    lines = ["Get these files, or an unpacked copy:"]
    for file in domain.files:
        place = file.page or next(iter(file.urls), domain.homepage)
        checksum = file.checksum or "no known checksum"
        lines.append(f"  {file.name} ({checksum})" + (f" from {place}" if place else ""))
    if domain.homepage:
        lines.append(f"The publisher's page is {domain.homepage}")
    return "\n".join([*lines, f"Then run: {from_command(suite, domain)}"])
