"""Reads a grid, a trial or a plugin in order to copy it, and checks all that can be checked."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace

from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load

from dabench.methods.plugins.source import Plugin
from dabench.orchestrator.grid.stored import file_and_flags
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.checksum import read_record
from dabench.orchestrator.records.grid import Entry, GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.workspace.parts import plugins_of_grid
from dabench.orchestrator.workspace.plugin_texts import plugin_folder
from dabench.orchestrator.workspace.storage import StorageError
from dabench.orchestrator.workspace.workspace import TRIAL_ID, Workspace

FILE_NAME = r"[\w-]+(\.[0-9a-f]{8})?\.safetensors"
RESULT_TYPE = TypeAdapter(Result)
ROUNDING = 0.01  # in points of accuracy


@dataclass(frozen=True)
class StoredTrial:
    spec: TrialSpec | None  # None if it has never started
    result: Result
    files: Mapping[str, bytes]  # by the names that `Workspace.finish` takes


def read_grid(workspace: Workspace, name: str | None) -> GridRecord:
    """Its name and ids become paths. If its folder was renamed, the folder's name counts."""
    grid = workspace.grid(name)
    if not (all(re.fullmatch(TRIAL_ID, trial_id) for trial_id in grid.trials) and _reads(grid)):
        raise StorageError(f"{workspace}/grids/{name or grid.name}/grid.json is damaged.")
    return replace(grid, name=name) if name in workspace.grid_names() else grid


def read_trial(
    workspace: Workspace,
    trial_id: str,
    entries: Iterable[Entry] = (),
    only: Container[str] | None = None,
) -> StoredTrial:
    """`entries` are its places in grids. `only` names the files to read, if not all."""
    folder, result = f"trials/{trial_id}", workspace.result(trial_id)

    def damaged(cause: str) -> StorageError:
        return StorageError(f"{workspace}/{folder} is damaged: {cause}.")

    record = workspace.folder.read(f"{folder}/{'result' if result.final else 'attempt'}.json")
    unchecked = record if record and not read_record(record)[1] else None
    if unchecked and not _is_well_formed(unchecked):
        raise damaged("its result holds a value of the wrong type")
    if not result.final:  # nobody trains the copy, so it is not `running`
        status = "stopped" if result.status == "running" else result.status
        result = replace(result, status=status, files={})
        if not workspace.folder.exists(f"{folder}/spec.json"):
            return StoredTrial(None, result, {})
    if (spec := workspace.spec(trial_id)).id != trial_id:
        raise StorageError(f"{workspace}/{folder} comes from a newer dabench. Upgrade dabench.")
    if not all(_describes(entry, spec) for entry in entries):
        raise damaged("its grid describes another trial than its spec does")
    for key, file in result.files.items():
        if not (re.fullmatch(FILE_NAME, file) and file.partition(".")[0] == key):
            raise damaged(f"its result lists the file {file!r}")
    kept = {key: file for key, file in result.files.items() if only is None or key in only}
    files = {f"{key}.safetensors": workspace.file(trial_id, result, key) or b"" for key in kept}
    predictions = files.get("predictions.safetensors", b"")
    if unchecked and result.status == "done" and not _agrees(result, predictions):
        raise damaged("its accuracy is not that of its stored predictions")
    return StoredTrial(spec, replace(result, files=kept), files)


def read_plugin_text(workspace: Workspace, folder: str) -> Plugin | None:
    """Runs nothing. None if the workspace lacks the text, as one of the first release does."""
    texts = {
        file.removeprefix(f"{folder}/"): workspace.folder.read(file) or b""
        for file in workspace.folder.files(folder)
        if "__pycache__" not in file and not re.search(r"/\.", file)
    }
    for main, source in texts.items():
        # If the main file was renamed between two runs, the folder holds it under both names.
        others = tuple(sorted(item for item in texts.items() if item[1] != source))
        for plugin in Plugin(main, source, others), Plugin(main, source):
            if plugin_folder(plugin.sha256) == folder:
                return plugin
    if texts:
        raise StorageError(f"{workspace}/{folder} is damaged: its files do not give that hash.")
    return None


def _reads(grid: GridRecord) -> bool:
    """Whether its tables can be made and its definition read. Nothing is copied otherwise."""
    try:
        plugins_of_grid(grid), file_and_flags(grid.definition)
        return len(Tables(grid, dict.fromkeys(grid.trials, Result())).leaderboard) > 0
    except (ValueError, KeyError, TypeError, AttributeError, IndexError):
        return False


def _describes(entry: Entry, spec: TrialSpec) -> bool:
    stated = entry.method, entry.seed, entry.suite, entry.hparams, entry.data_fingerprint.split("+")
    return stated == (spec.method, spec.seed, spec.task.suite, spec.hparams, [*spec.data.values()])


def _is_well_formed(record: bytes) -> bool:
    try:
        RESULT_TYPE.validate_json(record, strict=True)
    except ValidationError:
        return False
    return True


def _agrees(result: Result, predictions: bytes) -> bool:
    """A result of the first release has no checksum, but its predictions have one."""
    try:
        stored = load(predictions)
        truth, steps = stored["target_labels"], stored["steps"].tolist()
        right = (stored["target"] == truth)[:, truth >= 0]
        return all(
            abs(100 * right[steps.index(point.step)].mean() - point.target["accuracy"]) < ROUNDING
            for point in result.history
            if "accuracy" in point.target
        )
    except (SafetensorError, KeyError, ValueError, TypeError, IndexError):
        return False
