"""The folder of prepared data and pretrained weights, and this machine's copy of it."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from dabench.atomic import is_staged
from dabench.datasets.prepare.inventory import OutdatedData, find_prepared
from dabench.datasets.prepare.prepare import Options, prepare_each
from dabench.datasets.store.integrity import STORE_FILES, check_store
from dabench.datasets.store.manifest import (
    DamagedData,
    Manifest,
    manifest_path,
    read_copy,
    store_path,
    stores_in,
)
from dabench.datasets.suite import Suite
from dabench.locks import locked
from dabench.orchestrator.records.spec import TrialSpec, weights_path
from dabench.orchestrator.workspace.storage import Folder, StorageError, cache_folder

COPY_LOCK = ".copy.lock"
ABANDONED_SECONDS = 3600  # no write pauses for this long


class DataFolder:
    """A local folder is used in place, unless `copy` is set. A remote one is always cached."""

    def __init__(self, location: str | Path, copy: bool = False) -> None:
        self.folder = Folder(location)
        self._cached = copy or self.folder.remote
        uri = self.folder.uri
        self.local = cache_folder("data", uri) if self._cached else Path(uri)

    def pull_manifests(self) -> None:
        """Learn what the folder holds, without copying any images."""
        if not self._cached:
            return
        mirror = Folder(self.local)
        names = [
            f"{suite}/{name}"
            for suite in self.folder.names()
            for name in self.folder.names(suite)
            if name.endswith(".json") and name != suite
        ]
        for name, content in zip(names, self.folder.read_many(names), strict=True):
            if content is not None and content != mirror.read(name):
                mirror.write(name, content)
        for gone in set(self._manifests()) - set(names):
            mirror.remove(gone)

    def pull_domain(self, suite: str, domain: str) -> None:
        """Copy a domain's store. A damaged manifest is reported later, by whatever reads it."""
        path = self.local / manifest_path(suite, domain)
        if self._cached and path.exists():
            with suppress(DamagedData):
                self._pull_store(suite, domain, read_copy(path, suite, domain).fingerprint)

    def pull_trial(self, spec: TrialSpec) -> None:
        """Copy what a trial reads, unless this machine has it."""
        self.pull_inputs(spec.task.suite, spec.data, spec.loop.weights)
        if spec.hparams.frozen and self._cached:
            from dabench.orchestrator.trial.frozen import tables_of  # these two import torch
            from dabench.orchestrator.trial.parts import split

            for table in tables_of(spec, split(spec, self.local).channels):
                self.pull_features(table.extractor.folder(table.store(self.local).manifest.shape))

    def pull_features(self, folder: str) -> None:
        """A folder of features grows, and its files never change. So only new ones are copied."""
        if not self._cached:
            return
        mirror = Folder(self.local)
        theirs, ours = (
            {f"{folder}/{name}" for name in side.names(folder) if not is_staged(name)}
            for side in (self.folder, mirror)
        )
        for name in theirs - ours:
            if content := self.folder.read(name):
                mirror.write(name, content)
        for name in ours - theirs:
            mirror.remove(name)

    def pull_inputs(self, suite: str, fingerprints: Mapping[str, str], weights: str) -> None:
        for domain, fingerprint in fingerprints.items():
            self._pull_store(suite, domain, fingerprint)
        if weights != "none":
            self._pull(str(Path(weights_path(weights)).parent))

    def prepared(self, suite: Suite, domain: str) -> Manifest | None:
        """A domain's manifest, or None where `prepare` would have to fetch the domain."""
        try:
            return find_prepared(suite, domain, self.local, remote=self._cached)
        except OutdatedData as outdated:
            return None if outdated.can_be_redone else _used_as_it_is(outdated)

    def prepare(self, suite: Suite, domains: Sequence[str]) -> list[Manifest]:
        """Together, so that an archive which they share is unpacked once."""
        outdated, manifests = {}, []
        for domain in domains:
            self.pull_domain(suite.name, domain)
            try:
                if find_prepared(suite, domain, self.local, remote=self._cached):
                    continue
            except OutdatedData as error:
                outdated[domain] = error
            for needed in suite.domain(domain).needs:
                self.pull_domain(*needed.split("/"))
        outcomes = prepare_each(suite, domains, self.local, None, Options())
        with self.writing(), closing(outcomes):
            for domain, outcome in zip(domains, outcomes, strict=True):
                if isinstance(outcome, Manifest):
                    manifests.append(outcome)
                elif domain in outdated:  # it needs the user's files, or the download failed
                    manifests.append(_used_as_it_is(outdated[domain]))
                else:
                    raise outcome
        return manifests

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """The local folder to prepare things in. What is written there is published afterwards."""
        before = self._manifests() if self._cached else {}
        try:
            yield self.local
        finally:
            if self._cached:
                self._publish([n for n, at in self._manifests().items() if before.get(n) != at])

    def remove_abandoned(self) -> None:
        """Removes the half-written weights and features of commands that were killed."""
        for folder in () if self.folder.remote else ("_weights", "_features"):
            with suppress(StorageError):  # it may only be read
                for name in filter(is_staged, self.folder.files(folder)):
                    if self.folder.age(name) > ABANDONED_SECONDS:
                        self.folder.remove(name)

    def _manifests(self) -> dict[str, int]:
        """When each was written. A repaired domain has a new manifest with the old content."""
        paths = self.local.glob("*/*.json")
        return {str(path.relative_to(self.local)): path.stat().st_mtime_ns for path in paths}

    def _publish(self, manifests: list[str]) -> None:
        """Stores go first, so that no manifest points at files that are still on their way."""
        for suite in {Path(name).parts[0] for name in manifests}:
            stores = stores_in(self.local / suite)
            for file in (self.local / suite).glob("[!.]*/[!.]*"):
                name, domain = str(file.relative_to(self.local)), stores.get(file.parent)
                is_new = domain and manifest_path(suite, domain) in manifests
                if is_new or not self.folder.exists(name):
                    self.folder.upload(file, name)
        for name in manifests:
            self.folder.upload(self.local / name, name)

    def _pull_store(self, suite: str, domain: str, fingerprint: str) -> None:
        """A copy that was damaged on this machine is made again."""
        path = store_path(suite, domain, fingerprint)
        if self._cached and (self.local / path).exists():
            with locked(self.local / suite / COPY_LOCK):
                try:
                    check_store(self.local, suite, domain, fingerprint)
                except DamagedData:
                    shutil.rmtree(self.local / path, ignore_errors=True)
        self._pull(path, only=STORE_FILES)

    def _pull(self, path: str, only: Sequence[str] = ()) -> None:
        destination = self.local / path
        if not self._cached or destination.exists():
            return
        destination.parent.mkdir(parents=True, exist_ok=True)
        with locked(destination.parent / COPY_LOCK):
            if destination.exists():
                return
            whole = [name for name in self.folder.names(path) if not name.startswith(".")]
            if not (names := [name for name in whole if name in only or not only]):
                raise StorageError(f"{self.folder.uri}/{path} is missing.")
            with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".copy-") as temporary:
                staging = Path(temporary, "store")
                staging.mkdir()
                for name in names:
                    self.folder.download(f"{path}/{name}", staging / name)
                staging.rename(destination)


def _used_as_it_is(outdated: OutdatedData) -> Manifest:
    """Data that an earlier dabench prepared always opens. Tables must not call it official."""
    print(f"Warning: {outdated}\nUntil then, the old data is used.", file=sys.stderr)
    manifest = outdated.manifest
    return replace(manifest, origin="modified") if manifest.origin == "official" else manifest


def paths_read_by(spec: TrialSpec) -> list[str]:
    """The folders, within the data folder, that a trial needs."""
    paths = [store_path(spec.task.suite, *item) for item in spec.data.items()]
    if spec.loop.weights != "none":
        paths.append(str(Path(weights_path(spec.loop.weights)).parent))
    return paths
