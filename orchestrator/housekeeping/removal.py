"""Decides which files a deletion frees, and removes them in an order that survives a kill."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dabench.errors import InputError
from dabench.orchestrator.housekeeping.inventory import Inventory
from dabench.orchestrator.records.checksum import dump_with_checksum, load_checked
from dabench.orchestrator.workspace.parts import UNFINISHED, is_weights
from dabench.orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class Removal:
    grids: Sequence[str]  # the grids that go; none if only weights go
    weights_only: bool
    files: Mapping[str, Mapping[str, int]]  # by part, each file's size
    kept_trials: int  # trials of the named grids that stay whole, because others use them


def plan_removal(
    inventory: Inventory, names: Sequence[str], unlisted: bool, weights_only: bool
) -> Removal:
    _refuse_doubt(inventory, names, weights_only)
    asked = {part for name in names for part in inventory.used_by(inventory.listed_by(name))}
    asked |= inventory.unlisted if unlisted else {UNFINISHED}
    others = inventory.grids.keys() - names
    in_use = inventory.busy.union(*map(inventory.listed_by, others))
    trials = (asked & inventory.trials) - in_use
    if weights_only:
        asked = {part for part in asked if not part.startswith("plugins/")}
        trials = {t for t in trials if (result := inventory.results.get(t)) and result.final}
        needed = inventory.needed_by(in_use | inventory.trials, without_weights=trials) - trials
    else:
        needed = inventory.needed_by(in_use | (inventory.trials - trials))
    files = {
        part: {
            file: info.size
            for file, info in inventory.files.get(part, {}).items()
            if not (weights_only and part in trials) or is_weights(file.rpartition("/")[2])
        }
        for part in sorted(asked - needed)
    }
    return Removal(
        grids=[] if weights_only else names,
        weights_only=weights_only,
        files={part: sizes for part, sizes in files.items() if sizes},
        kept_trials=len(asked & inventory.trials & in_use),
    )


def remove_parts(workspace: Workspace, removal: Removal, check: Callable[[], None]) -> None:
    """`check` runs before each change, and raises if the deletion must stop."""
    folder = workspace.folder
    files = [file for sizes in removal.files.values() for file in sizes]
    for file in sorted(files, key=_turn):
        check()
        trial, _, name = file.rpartition("/")
        if removal.weights_only and is_weights(name):
            _forget_weights(workspace, trial)
        folder.remove(file)
        if name == "spec.json":
            folder.remove_empty_folders(trial)
    for part in removal.files:
        folder.remove_empty_folders(part)


def list_files(workspace: Workspace, trial_id: str, files: Mapping[str, str]) -> None:
    """Changes which files a final result lists. All else in it stays, unknown fields too."""
    path = f"trials/{trial_id}/result.json"
    stored = load_checked(workspace.folder.read(path) or b"")
    workspace.folder.write(path, dump_with_checksum(stored | {"files": dict(files)}))


def _forget_weights(workspace: Workspace, trial: str) -> None:
    """The result stops listing its weights first, so that they are never reported as missing."""
    trial_id = trial.removeprefix("trials/")
    listed = workspace.result(trial_id).files
    if (rest := {key: file for key, file in listed.items() if not is_weights(key)}) != listed:
        list_files(workspace, trial_id, rest)


def _turn(file: str) -> int:
    """With this order, a kill leaves no damaged trial, and the same command finds all the rest.

    A result names its stage, so the stage goes first. The result goes before the files that it
    lists. The spec names the plugin and the backbone, so it goes last.
    """
    kind, name = file.partition("/")[0], file.rpartition("/")[2]
    if kind == "stages":
        return 0 if name.endswith(".done") else 1
    if kind == "trials":
        return {"result.json": 2, "attempt.json": 2, "spec.json": 5}.get(name, 3)
    return 4


def _refuse_doubt(inventory: Inventory, names: Sequence[str], weights_only: bool) -> None:
    for use in inventory.claims.uses:
        if use.parts is None:
            cause = f"{use.grids[0]} is starting" if use.grids else "Grids are being imported"
            raise InputError(
                f"{cause}, so it is not yet known which trials are needed. Nothing was deleted. "
                "Try again in a moment."
            )
    for name in names:
        if name in inventory.claims.grids:
            raise InputError(
                f"{name} is running, so nothing was deleted. Stop it first. "
                "A run that was killed counts as running for up to a minute."
            )
        if name not in inventory.grids:
            raise InputError(f"Another command has deleted {name}.")
    for name, record in inventory.grids.items():
        if record is None and (weights_only or name not in names):
            raise InputError(
                f"{inventory.workspace}/grids/{name}/grid.json is damaged, so it is not known "
                f"which trials {name} uses. Run that grid again, or: dabench grid delete {name}"
            )
