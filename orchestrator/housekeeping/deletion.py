"""`grid delete`: first what it would free, then the deletion itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from dabench.errors import InputError, RunAborted
from dabench.names import choose
from dabench.orchestrator.housekeeping.inventory import Inventory
from dabench.orchestrator.housekeeping.removal import Removal, plan_removal, remove_parts
from dabench.orchestrator.tracking.client import check_uri, database_of
from dabench.orchestrator.tracking.removal import delete_experiments
from dabench.orchestrator.workspace.claims import Claims, deleting, read_claims
from dabench.orchestrator.workspace.parts import UNFINISHED
from dabench.orchestrator.workspace.storage import StorageError
from dabench.orchestrator.workspace.workspace import Workspace

KINDS = {
    "trials": "trials",
    "stages": "shared stages",
    "backbones": "frozen backbones",
    "plugins": "plugin texts",
    UNFINISHED: "half-written files",
}


@dataclass(frozen=True)
class Freed:
    what: str
    count: int
    bytes: int | None  # None if it is not known beforehand


class Deletion:
    """Making one changes nothing."""

    def __init__(
        self,
        workspace: Workspace,
        names: Sequence[str],
        unlisted: bool = False,
        weights_only: bool = False,
        tracking_uri: str | None = None,
    ) -> None:
        check_uri(tracking_uri)
        claims = read_claims(workspace)
        if not (known := {*workspace.grid_names(), *claims.grids}) and (names or not unlisted):
            raise InputError(f"There is no grid in {workspace}.")
        chosen = (name if name in known else choose(name, known, "grid") for name in names)
        self.names = list(dict.fromkeys(chosen))
        self._workspace, self._uri, self._options = (
            workspace,
            tracking_uri,
            (unlisted, weights_only),
        )
        self._inventory, self.removal = self._plan(claims)

    @property
    def freed(self) -> list[Freed]:
        removal, inventory, lines = self.removal, self._inventory, []
        for kind, what in KINDS.items():
            sizes = [sum(f.values()) for part, f in removal.files.items() if part.startswith(kind)]
            if kind == UNFINISHED:  # each is a thing of its own
                sizes = [*removal.files.get(kind, {}).values()]
            is_weights = removal.weights_only and kind == "trials"
            lines.append(Freed("weights of trials" if is_weights else what, len(sizes), sum(sizes)))
        grids = removal.grids
        own = [i.size for g in grids for _, files in inventory.own_files(g) for i in files.values()]
        lines.append(Freed("tables and logs", len(own), sum(own)))
        if self._uri or database_of(self._workspace).exists():
            lines.append(Freed("MLflow experiments", len(grids), None))
        models = [i.size for g in grids for i in inventory.local.files(f"mlartifacts/{g}").values()]
        lines.append(Freed("files of models that you logged to MLflow", len(models), sum(models)))
        return [line for line in lines if line.count]

    def carry_out(self) -> list[str]:
        """Deletes no part that `freed` did not count. Returns warnings."""
        with deleting(self._workspace) as claim:
            inventory, removal = self._plan(claim.others())
            if removal.files != self.removal.files:
                raise InputError(
                    "Another command has changed what this would free. Nothing was deleted. "
                    "Run it again to see the new list."
                )
            try:
                remove_parts(self._workspace, removal, claim.check)
                warnings = self._delete_experiments(list(removal.grids))
                for name in removal.grids:
                    claim.check()
                    self._remove_grid(inventory, name)
            except StorageError as error:
                raise RunAborted(f"{error} The same command deletes the rest.") from error
        return warnings

    def _plan(self, claims: Claims) -> tuple[Inventory, Removal]:
        inventory = Inventory(self._workspace, claims)
        return inventory, plan_removal(inventory, self.names, *self._options)

    def _delete_experiments(self, grids: list[str]) -> list[str]:
        stores = dict.fromkeys([None, self._uri] if grids else [])
        problems = (delete_experiments(self._workspace, grids, uri) for uri in stores)
        return [f"MLflow may still hold the experiment: {cause}." for cause in problems if cause]

    def _remove_grid(self, inventory: Inventory, name: str) -> None:
        """The record goes last. Until then, the same command can finish after a kill."""
        folder = self._workspace.folder
        if (folder.read("last-grid.txt") or b"").strip() == name.encode():
            if others := inventory.grids.keys() - self.names:
                folder.write("last-grid.txt", max(others, key=inventory.date).encode())
            else:
                folder.remove("last-grid.txt")
        for place, files in inventory.own_files(name):
            for file in files:
                place.remove(file)
        folder.remove_empty_folders(f"grids/{name}")
        inventory.local.remove_empty_folders(f"mlartifacts/{name}")
