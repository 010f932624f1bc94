"""What a workspace holds, and which grids use it. A damaged record is noted and not raised."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from functools import cached_property
from typing import TypeVar

from dabench.atomic import is_staged
from dabench.orchestrator.records.checksum import load_checked
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.workspace.claims import Claims
from dabench.orchestrator.workspace.parts import (
    PART_FOLDERS,
    UNFINISHED,
    has_weights,
    part_of,
    parts_of_grid,
    parts_used_by,
)
from dabench.orchestrator.workspace.storage import FileInfo, Folder
from dabench.orchestrator.workspace.workspace import Workspace

T = TypeVar("T")


class Inventory:
    """Read the claims before making this. A run that ends in between then has its record here."""

    def __init__(self, workspace: Workspace, claims: Claims) -> None:
        self.workspace, self.claims = workspace, claims
        self.files: dict[str, dict[str, FileInfo]] = {}  # by part
        self._grid_files = workspace.folder.files("grids")
        folders = map(workspace.folder.files, PART_FOLDERS)
        for found in *folders, self._grid_files, workspace.folder.staged_at_top():
            for file, info in found.items():
                if part := part_of(file) or (UNFINISHED if is_staged(file) else None):
                    self.files.setdefault(part, {})[file] = info
        self.trials = {part for part in self.files if part.startswith("trials/")}
        records = {name: f"grids/{name}/grid.json" for name in workspace.grid_names()}
        self.grids = self._read(records, GridRecord.from_json)  # None for a damaged one
        self.results = self._read(
            self._trial_files("attempt.json", "result.json"), Result.from_json
        )
        self._specs = self._read(self._trial_files("spec.json"), _parse_spec)

    def size(self, parts: Iterable[str]) -> int:
        return sum(info.size for part in parts for info in self.files.get(part, {}).values())

    def own_files(self, grid: str) -> list[tuple[Folder, dict[str, FileInfo]]]:
        """A grid's log, which is on this machine, then its tables, and last its record."""
        names = "leaderboard.parquet", "trials.parquet", "grid.json"
        places = [
            (self.local, [f"logs/{grid}.log"], self._logs),
            (self.workspace.folder, [f"grids/{grid}/{name}" for name in names], self._grid_files),
        ]
        return [
            (folder, {file: found[file] for file in files if file in found})
            for folder, files, found in places
        ]

    def date(self, grid: str) -> float:
        """When its record was last written, in seconds since 1970."""
        record = self._grid_files.get(f"grids/{grid}/grid.json")
        return record.modified if record else 0.0

    @cached_property
    def local(self) -> Folder:
        return Folder(self.workspace.local)

    def listed_by(self, grid: str) -> set[str]:
        record = self.grids.get(grid)
        return parts_of_grid(record) if record else set()

    def parts_of(self, grid: str) -> set[str]:
        return self.needed_by(self.listed_by(grid))

    def used_by(self, parts: set[str]) -> set[str]:
        """Adds all that the trials among these parts use, or once used."""
        return parts.union(*map(self._used_by, parts & self.trials))

    def needed_by(self, parts: set[str], without_weights: Container[str] = ()) -> set[str]:
        """Adds what the trials among these parts still need. Some may be about to lose weights."""
        needed = set(parts)
        for trial in parts & self.trials:
            result, kinds = self.results.get(trial) or Result(), ["plugins/"]
            if not result.final or (has_weights(result) and trial not in without_weights):
                kinds += ["stages/"] + ["backbones/"] * (result.needs_backbone or not result.final)
            needed.update(part for part in self._used_by(trial) if part.startswith(tuple(kinds)))
        return needed

    @cached_property
    def busy(self) -> set[str]:
        """The parts that running commands need. Any of them may be writing a file."""
        return self.claims.parts | ({UNFINISHED} if self.claims.uses else set())

    @cached_property
    def unlisted(self) -> set[str]:
        """The parts that no grid uses."""
        return self.files.keys() - self.users.keys() - self.needed_by(self.busy)

    @cached_property
    def users(self) -> Counter[str]:
        """Per part, the number of grids that use it."""
        return Counter(part for name in self.grids for part in self.parts_of(name))

    @cached_property
    def _logs(self) -> dict[str, FileInfo]:
        return self.local.files("logs")

    def _used_by(self, trial: str) -> set[str]:
        result = self.results.get(trial) or Result()
        if spec := self._specs.get(trial):
            return parts_used_by(spec, result.source_stage)
        # A finished trial whose spec is damaged or lost may use anything.
        return self.files.keys() - self.trials - {UNFINISHED} if result.final else set()

    def _trial_files(self, *names: str) -> dict[str, str]:
        """Per trial, the last of these files that it has."""
        return {
            trial: file
            for trial in self.trials
            for name in names
            if (file := f"{trial}/{name}") in self.files[trial]
        }

    def _read(self, files: dict[str, str], parse: Callable[[bytes], T]) -> dict[str, T | None]:
        records: dict[str, T | None] = {}
        contents = self.workspace.folder.read_many(list(files.values()))
        for key, content in zip(files, contents, strict=True):
            try:
                records[key] = parse(content or b"")
            except (ValueError, KeyError, TypeError, AttributeError):
                records[key] = None
        return records


def _parse_spec(content: bytes) -> TrialSpec:
    return TrialSpec.from_dict(load_checked(content))
