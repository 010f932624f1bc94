"""From a publisher's files to the prepared store."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.archives import DAMAGE, DamagedArchive, is_archive
from dabench.datasets.files import Files, NotAvailable
from dabench.datasets.origin import judge
from dabench.datasets.registry import find_suite
from dabench.datasets.staging import commit, scratch_folder, stage, unreadable_error
from dabench.datasets.store import Manifest, Store, read_manifest, store_path
from dabench.datasets.suite import Domain, PublishedFile, Suite
from dabench.datasets.user.definition import add_command
from dabench.errors import InputError

# What parsers raise on a file that is not in the publisher's format.
MALFORMED = (*DAMAGE, ValueError, LookupError, struct.error)
DOWNLOADS = ".downloads"  # hidden, so that it is not published with a remote data folder


@dataclass(frozen=True)
class Options:
    skip_unreadable: bool = False
    as_published: bool = False


def prepare_command(suite: Suite, domain: str) -> str:
    """The command that gets this domain."""
    if suite.added_from:
        return add_command(suite.name, suite.added_from)
    if not suite.domain(domain).downloadable:
        return _from_command(suite, suite.domain(domain))
    return f"dabench data prepare {suite.name}/{domain}"


def prepare(suite: Suite, name: str, data_dir: Path, source: Path | None = None) -> Manifest:
    """Prepare a domain from `source`; without one, fetch it unless it is there already."""
    [outcome] = prepare_each(suite, [name], data_dir, source, Options())
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def prepare_each(
    suite: Suite, names: Sequence[str], data_dir: Path, source: Path | None, options: Options
) -> Iterator[Manifest | InputError]:
    """Each domain's manifest, or why it cannot be had. An archive is unpacked once for all."""
    sources = [_search_root(source)] if source else []
    # Data that is there needs no lock, so a shared data folder may be read-only.
    if not source and all(found := [_prepared(data_dir, suite, name) for name in names]):
        yield from filter(None, found)
        return
    with scratch_folder(data_dir, suite.name) as scratch:
        job = _Preparation(suite, data_dir, scratch, sources, options)
        for name in names:
            try:
                yield job.get(suite.domain(name), again=source is not None)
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
        self._failed: dict[tuple[PublishedFile, ...], InputError] = {}  # domains may share files

    def get(self, domain: Domain, again: bool) -> Manifest:
        if not again and (manifest := _prepared(self._data_dir, self._suite, domain.name)):
            return manifest
        stores = {name: Store.open(self._data_dir, self._needed(name)) for name in domain.needs}
        sources = tuple(self._sources if again else self._download(domain))
        unpacked = self._scratch / f"unpacked-{len(self._files)}"
        files = self._files.setdefault(sources, Files(sources, unpacked))
        files.published, files.stores = [file.name for file in domain.files], stores
        files.used.clear()
        staged = self._scratch / f"staged-{domain.name}"
        try:
            manifest = self._stage(staged, domain, files)
        except DamagedArchive as error:
            if again:
                raise
            for path in sources:  # or the next try would meet the same file
                path.unlink(missing_ok=True)
            raise InputError(f"{error}\n{_by_hand(self._suite, domain)}") from error
        manifest = judge(manifest, domain, files, self._options.as_published)
        commit(staged, manifest, self._data_dir)
        return manifest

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
        """`--from` is for the domain that was asked for; one that it needs is downloaded."""
        suite_name, domain = name.split("/")
        if suite_name == self._suite.name:
            return self.get(self._suite.domain(domain), again=False)
        return prepare(find_suite(suite_name, self._data_dir), domain, self._data_dir)

    def _download(self, domain: Domain) -> list[Path]:
        from dabench.datasets.download import download

        suite, by_hand = self._suite, _by_hand(self._suite, domain)
        if not domain.downloadable:
            raise NotAvailable(f"{_name(suite, domain)} has no direct download.\n{by_hand}")
        if domain.files in self._failed:
            raise self._failed[domain.files]
        try:
            return [download(f, self._data_dir / suite.name / DOWNLOADS) for f in domain.files]
        except InputError as error:
            self._failed[domain.files] = InputError(f"{error}\n{by_hand}")
            raise self._failed[domain.files] from error


def _prepared(data_dir: Path, suite: Suite, name: str) -> Manifest | None:
    manifest = read_manifest(data_dir, suite.name, name)
    if manifest and (data_dir / store_path(suite.name, name, manifest.fingerprint)).is_dir():
        return manifest
    return None


def _search_root(source: Path) -> Path:
    """A loose file stands for its folder, where the rest of the set lies."""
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
    return "\n".join([*lines, f"Then run: {_from_command(suite, domain)}"])


def _from_command(suite: Suite, domain: Domain) -> str:
    return f"dabench data prepare {_name(suite, domain)} --from PATH"


def _name(suite: Suite, domain: Domain) -> str:
    """The suite's alone, where the same files hold all its domains."""
    together = all(other.files == domain.files for other in suite.domains)
    return suite.name if together else f"{suite.name}/{domain.name}"
