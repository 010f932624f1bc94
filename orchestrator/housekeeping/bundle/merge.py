"""`grid import`: takes in another workspace or a bundle. It never replaces a result or a grid."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from dabench.datasets.files.archives import is_archive, unpack
from dabench.errors import InputError
from dabench.names import choose, normalize
from dabench.orchestrator.housekeeping.bundle.checked import (
    StoredTrial,
    read_grid,
    read_plugin_text,
    read_trial,
)
from dabench.orchestrator.housekeeping.bundle.paths import grid_without_paths
from dabench.orchestrator.housekeeping.removal import list_files
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.grid import Entry, GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.report.features import OVERVIEW
from dabench.orchestrator.workspace.claims import read_claims, using
from dabench.orchestrator.workspace.parts import has_weights, plugins_of, plugins_of_grid
from dabench.orchestrator.workspace.plugin_texts import save_plugins
from dabench.orchestrator.workspace.storage import StorageError
from dabench.orchestrator.workspace.workspace import CHECKPOINTS, TRIAL_ID, Workspace

LONGEST_STEM = 90  # of a name that gets a number; a grid's name has up to 100 characters


@dataclass
class Imported:
    grids: dict[str, str] = field(default_factory=dict)  # each one's name there, and here
    added: int = 0  # trials
    present: int = 0  # trials that were here already
    different: int = 0  # of those, how many were trained to other weights there
    completed: int = 0  # of those, how many got back files, such as dropped weights
    unfinished: int = 0  # trials that are still being trained here, and have no weights there
    is_bundle: bool = False
    refused: list[str] = field(default_factory=list)  # the cause, per damaged thing


def import_workspace(place: str, names: Sequence[str], workspace: Workspace) -> Imported:
    """Without `names`, it takes every grid and every trial."""
    with _opened(place) as source:
        if str(source) == str(workspace):
            raise InputError(f"{place} is this workspace. Choose another with --workspace.")
        known = source.grid_names()
        chosen = [name if name in known else choose(name, known, "grid") for name in names]
        workspace.create()
        with using(workspace):
            imported = _Import(source, workspace).run(chosen or known, everything=not chosen)
        imported.is_bundle = source.folder.exists("grid.yaml")
    # A bundle's temporary folder means nothing to the user.
    imported.refused = [cause.replace(str(source), place) for cause in imported.refused]
    return imported


@contextmanager
def _opened(place: str) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as unpacked:
        if is_archive(place):
            unpack(Path(place), Path(unpacked))
            # An archive holds a workspace's folder, or the contents of one.
            markers = [*Path(unpacked).glob("workspace.json")]
            markers = markers or [*Path(unpacked).glob("*/workspace.json")]
            source = Workspace(markers[0].parent) if len(markers) == 1 else None
        else:
            source = None if Path(place).is_file() else Workspace(place)
        if not (source and source.exists):
            raise InputError(f"{place} is neither a workspace nor a bundle of `grid export`.")
        yield source


class _Import:
    """A kill leaves whole trials, and the same command adds the rest. The grids come last."""

    def __init__(self, source: Workspace, workspace: Workspace) -> None:
        self._source, self._workspace, self._imported = source, workspace, Imported()
        self._plugins: set[str] = set()  # the folders of those that the imported trials ran
        self._claimed = read_claims(workspace).parts

    def run(self, names: Sequence[str], everything: bool) -> Imported:
        grids, entries = [], defaultdict[str, list[Entry]](list)
        for name in dict.fromkeys(names):
            with self._passing_over_damage():
                grids.append(grid := read_grid(self._source, name))
                self._plugins |= plugins_of_grid(grid)
                for entry in grid.entries:
                    entries[entry.trial_id].append(entry)
        folders = self._source.folder.names("trials") if everything else ()
        for trial_id in sorted({*entries, *(n for n in folders if re.fullmatch(TRIAL_ID, n))}):
            with self._passing_over_damage():
                self._add_trial(trial_id, read_trial(self._source, trial_id, entries[trial_id]))
        for folder in self._plugins:
            with self._passing_over_damage():
                plugin = read_plugin_text(self._source, folder)
                save_plugins(self._workspace, filter(None, [plugin]))
        for grid in grids:
            self._imported.grids[grid.name] = self._add_grid(grid)
        return self._imported

    @contextmanager
    def _passing_over_damage(self) -> Iterator[None]:
        """Trouble with the source skips one thing. Trouble with this workspace ends the import."""
        try:
            yield
        except StorageError as error:
            if not str(error).startswith(f"{self._source}/"):
                raise
            self._imported.refused.append(str(error).partition(". ")[0].rstrip("."))

    def _add_trial(self, trial_id: str, theirs: StoredTrial) -> None:
        workspace, imported, result = self._workspace, self._imported, theirs.result
        ours = workspace.result(trial_id)
        if theirs.spec:
            self._plugins |= plugins_of(theirs.spec)
        if ours.final:
            self._complete(trial_id, ours, theirs)
            imported.present += 1
        elif result.final and not has_weights(result) and self._is_under_way(trial_id, ours):
            imported.unfinished += 1  # a final result would end our training, and its checkpoints
        elif result.final:
            self._save_needs(theirs)
            workspace.finish(trial_id, result, theirs.files)
            imported.added += 1
        elif ours.status == "pending" and result.status != "pending":
            self._save_needs(theirs)
            workspace.folder.create(f"trials/{trial_id}/attempt.json", result.to_json())
            imported.added += 1

    def _is_under_way(self, trial_id: str, ours: Result) -> bool:
        """A stopped trial without a checkpoint has no training to lose."""
        part = f"trials/{trial_id}"
        files = self._workspace.folder.names(part)
        has_checkpoint = any(re.fullmatch(CHECKPOINTS, name) for name in files)
        return ours.status == "running" or has_checkpoint or part in self._claimed

    def _complete(self, trial_id: str, ours: Result, theirs: StoredTrial) -> None:
        """Gives a trial the files that it lacks, if they are of the very same training."""
        result = theirs.result
        if not result.final:
            return
        held = {*ours.files, *[OVERVIEW] * ("features" in ours.files)}
        lacking = {key: file for key, file in result.files.items() if key not in held}
        if (result.weights_sha256, result.steps) != (ours.weights_sha256, ours.steps):
            self._imported.different += 1
        elif lacking and result.needs_backbone == ours.needs_backbone:
            self._save_needs(theirs)
            for key, file in lacking.items():
                content = theirs.files[f"{key}.safetensors"]
                self._workspace.folder.write(f"trials/{trial_id}/{file}", content)
            list_files(self._workspace, trial_id, {**ours.files, **lacking})
            self._imported.completed += 1

    def _save_needs(self, trial: StoredTrial) -> None:
        if spec := trial.spec:
            weights = spec.loop.weights
            if trial.result.needs_backbone and has_weights(trial.result):
                if not re.fullmatch("[0-9a-f]{16}", weights):
                    raise StorageError(f"{self._source}/trials/{spec.id}/spec.json is damaged.")
                self._workspace.save_backbone(weights, lambda: self._source.backbone(weights))
            self._workspace.save_spec(spec)

    def _add_grid(self, grid: GridRecord) -> str:
        """Returns its name here: its own if that is free, else NAME-2, NAME-3 and so on."""
        workspace, folder = self._workspace, self._workspace.folder
        stored = workspace.grid_names()
        taken = set(map(normalize, [*stored, *read_claims(workspace).grids]))
        for number in count(1):
            name = grid.name if number == 1 else f"{grid.name[:LONGEST_STEM]}-{number}"
            renamed, path = replace(grid, name=name), f"grids/{name}/grid.json"
            if name in stored and self._holds(renamed):
                break
            if normalize(name) not in taken and folder.create(path, renamed.to_json()):
                break
        folder.create("last-grid.txt", name.encode())
        Tables.load(workspace, name).save(workspace)
        return name

    def _holds(self, grid: GridRecord) -> bool:
        try:
            ours = self._workspace.grid(grid.name)
        except StorageError:
            return False
        # A bundle names weights files and plugins in its own way.
        forms = ours, grid_without_paths(ours)[0]
        return any(replace(form, definition=grid.definition) == grid for form in forms)
