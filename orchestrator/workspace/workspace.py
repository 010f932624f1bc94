"""The workspace: the one source of truth. `docs/workspace.md` has its layout."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dabench.errors import InputError
from dabench.names import choose
from dabench.orchestrator.records.checksum import dump_with_checksum, load_checked
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import SILENCE_SECONDS, Result
from dabench.orchestrator.records.spec import (
    TrialSpec,
    name_by_content,
    weights_fingerprint,
    weights_path,
)
from dabench.orchestrator.workspace.storage import Folder, StorageError, cache_folder

# Format 2 only adds fields and files. The number stops the first release from reading them,
# because it would take a result with a new field for a damaged one, and advise deleting it.
FORMAT = 3
CHECKPOINTS = r"checkpoint-\d+"
LEFTOVERS = rf"{CHECKPOINTS}|attempt\.json|\..*\.part|.*\.\w{{8}}\.safetensors"
# Other names in `trials/` and `grids/`, such as `.DS_Store`, are not dabench's and are ignored.
TRIAL_ID = r"[a-z2-7]{16}"
GRID_NAME = r"[A-Za-z0-9_-]+"
HASH_IN_NAME = r"\.([0-9a-f]{8})\."

TRAIN_AGAIN = "Restore it from a copy, or delete that trial's folder and run its grid again."


class Workspace:
    """Opening a workspace writes nothing. What is read from it is checked first."""

    def __init__(self, location: str | Path) -> None:
        self.folder = Folder(location)
        if (found := self._format()) > FORMAT:
            raise InputError(
                f"The workspace {self} has format {found}, and this dabench reads up to "
                f"format {FORMAT}. Upgrade dabench."
            )

    def __str__(self) -> str:
        return self.folder.uri

    @property
    def exists(self) -> bool:
        return self.folder.exists("workspace.json")

    @property
    def local(self) -> Path:
        """The folder for files that must be on this machine: MLflow's store and Ray's log."""
        uri = self.folder.uri
        return cache_folder("workspace", uri) if self.folder.remote else Path(uri)

    def create(self) -> None:
        """Also marks an older workspace as this format, before anything is written to it."""
        marker = json.dumps({"format": FORMAT}).encode()
        if self.folder.read("workspace.json") != marker:
            self.folder.write("workspace.json", marker)

    def save_grid(self, grid: GridRecord) -> None:
        self.folder.write(f"grids/{grid.name}/grid.json", grid.to_json())
        self.folder.write("last-grid.txt", grid.name.encode())

    def grid_names(self) -> list[str]:
        """A folder that has lost its grid.json still counts, so that the loss is reported."""
        files = "grid.json", "trials.parquet"
        return [
            name
            for name in self._names("grids", GRID_NAME)
            if any(self.folder.exists(f"grids/{name}/{file}") for file in files)
        ]

    def grid(self, name: str | None = None) -> GridRecord:
        """The grid of this name, or the one run last."""
        if not (names := self.grid_names()):
            raise InputError(f"No grid has run in {self}. Try: dabench grid run quickstart")
        name = name or self._last_grid(names)
        path = f"grids/{name if name in names else choose(name, names, 'grid')}/grid.json"
        remedy = "Run that grid again, or delete its folder: no trial is lost."
        with self._checking(path, remedy):
            return GridRecord.from_json(self._read(path, remedy))

    def grids(self) -> list[GridRecord]:
        return [self.grid(name) for name in self.grid_names()]

    def find_trial(self, prefix: str) -> str:
        ids = self._names("trials", TRIAL_ID)
        matches = [trial_id for trial_id in ids if trial_id.startswith(prefix.lower())]
        if len(matches) != 1:
            count = f"{len(matches)} trials have ids" if matches else "No trial has an id"
            raise InputError(f"{count} starting with '{prefix}' in {self}.")
        return matches[0]

    def save_spec(self, spec: TrialSpec) -> None:
        content = dump_with_checksum(spec.to_dict(), indent=1)
        self.folder.write(f"trials/{spec.id}/spec.json", content)

    def spec(self, trial_id: str) -> TrialSpec:
        path = f"trials/{trial_id}/spec.json"
        with self._checking(path, TRAIN_AGAIN):
            stored = load_checked(self._read(path, TRAIN_AGAIN))
            # The stored fields are hashed, because a later dabench may have added some.
            task = {key: value for key, value in stored["task"].items() if key != "name"}
            if name_by_content(stored | {"task": task}) != trial_id:
                raise ValueError("The spec does not give the trial's id.")
            return TrialSpec.from_dict(stored)

    def roots(self, spec: TrialSpec) -> list[TrialSpec]:
        """The trained trials that a composite goes back to, each once. Any other is its own."""
        found = (root for parent in spec.parents for root in self.roots(self.spec(parent)))
        return list({root.id: root for root in found}.values()) or [spec]

    def result(self, trial_id: str) -> Result:
        return self.results([trial_id])[trial_id]

    def results(self, trial_ids: Iterable[str]) -> dict[str, Result]:
        """Each trial's final result, else its latest attempt, else `pending`."""
        results = dict.fromkeys(trial_ids, Result())
        # A final result is written before its attempt is removed, so look for it again last.
        for file in ("result.json", "attempt.json", "result.json"):
            unknown = [trial_id for trial_id, result in results.items() if not result.final]
            contents = self.folder.read_many([f"trials/{trial_id}/{file}" for trial_id in unknown])
            for trial_id, content in zip(unknown, contents, strict=True):
                if content is not None:
                    path = f"trials/{trial_id}/{file}"
                    results[trial_id] = self._unless_silent(path, self._parse(path, content))
        return results

    def _unless_silent(self, path: str, result: Result) -> Result:
        """A running trial whose worker no longer renews its record has stopped."""
        is_silent = result.status == "running" and self.folder.age(path) > SILENCE_SECONDS
        return replace(result, status="stopped") if is_silent else result

    def save_attempt(self, trial_id: str, attempt: Result) -> None:
        self.folder.write(f"trials/{trial_id}/attempt.json", attempt.to_json())

    def finish(self, trial_id: str, result: Result, files: Mapping[str, bytes]) -> None:
        """Store a final result, unless another worker was first.

        Files are named by their content and written before the result that lists them, so a
        result is never seen without its files, or with those of another worker.
        """
        names, folder = {}, f"trials/{trial_id}"
        try:
            for name, content in files.items():
                stem, suffix = name.split(".")
                names[stem] = f"{stem}.{_short_hash(content)}.{suffix}"
                self.folder.write(f"{folder}/{names[stem]}", content)
            self.folder.create(f"{folder}/result.json", replace(result, files=names).to_json())
        except StorageError:
            # A worker that finished first may have removed our half-written files.
            if not self.result(trial_id).final:
                raise
        self.tidy(trial_id)

    def file(self, trial_id: str, result: Result, name: str) -> bytes | None:
        """One of a finished trial's files, such as `predictions`, if it stored that one."""
        if not (stored := result.files.get(name)):
            return None
        path = f"trials/{trial_id}/{stored}"
        content = self._read(path, TRAIN_AGAIN)
        if (named := re.search(HASH_IN_NAME, stored)) and named[1] != _short_hash(content):
            raise self._damaged(path, TRAIN_AGAIN)
        return content

    def save_backbone(self, fingerprint: str, read: Callable[[], bytes]) -> None:
        """Pretrained weights that trials left frozen are stored once, for all of them."""
        if not self.folder.exists(path := backbone_path(fingerprint)):
            self.folder.write(path, read())

    def backbone(self, fingerprint: str) -> bytes:
        path = backbone_path(fingerprint)
        remedy = f"Copy {weights_path(fingerprint)} there, from the data folder."
        if weights_fingerprint(content := self._read(path, remedy)) != fingerprint:
            raise self._damaged(path, remedy)
        return content

    def tidy(self, trial_id: str) -> None:
        """Remove an ended trial's checkpoints and, if it is final, other workers' files."""
        result, folder = self.result(trial_id), f"trials/{trial_id}"
        if result.final or result.pruned:
            unwanted = LEFTOVERS if result.final else CHECKPOINTS
            for name in set(self.folder.names(folder)) - set(result.files.values()):
                if re.fullmatch(unwanted, name):
                    self.folder.remove(f"{folder}/{name}")

    def _format(self) -> int:
        marker = self.folder.read("workspace.json")
        remedy = "If this folder is a dabench workspace, delete that file: no trial is lost."
        with self._checking("workspace.json", remedy):
            return FORMAT if marker is None else int(json.loads(marker)["format"])

    def _names(self, folder: str, pattern: str) -> list[str]:
        return [name for name in self.folder.names(folder) if re.fullmatch(pattern, name)]

    def _last_grid(self, names: list[str]) -> str:
        if (stored := self.folder.read("last-grid.txt")) is None and len(names) == 1:
            return names[0]
        if (last := (stored or b"").decode(errors="replace").strip()) not in names:
            raise InputError(
                f"{self}/last-grid.txt is missing or names no grid. "
                f"Give a grid's name: {', '.join(names)}."
            )
        return last

    def _read(self, path: str, remedy: str) -> bytes:
        if (content := self.folder.read(path)) is None:
            raise StorageError(f"{self}/{path} is missing. {remedy}")
        return content

    def _parse(self, path: str, content: bytes) -> Result:
        with self._checking(path, "Delete it to run that trial again."):
            return Result.from_json(content)

    @contextmanager
    def _checking(self, path: str, remedy: str) -> Iterator[None]:
        """Any failure to parse a record means that the record is damaged."""
        try:
            yield
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise self._damaged(path, remedy) from error

    def _damaged(self, path: str, remedy: str) -> StorageError:
        return StorageError(f"{self}/{path} is damaged. {remedy}")


def backbone_path(fingerprint: str) -> str:
    return f"backbones/{fingerprint}.safetensors"


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
