"""Finds the domains that have been prepared anew since a grid's trials ran on them."""

import json
from collections.abc import Mapping
from pathlib import Path

from dabench.datasets.store.manifest import manifest_path
from dabench.errors import InputError
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.workspace.storage import Folder
from dabench.orchestrator.workspace.workspace import Workspace


def changed_data_notes(
    workspace: Workspace, grid: GridRecord, results: Mapping[str, Result], data_dir: str | Path
) -> list[str]:
    """A leaderboard needs no data, so a data folder that is absent or unreadable is no error."""
    try:
        data = Folder(data_dir)
        changed = _changed_domains(workspace, grid, results, data)
    except InputError as error:
        return [f"It is not known whether the data has changed since {grid.name} ran. {error}"]
    if not changed:
        return []
    return [
        f"The data has changed since {grid.name} ran: {', '.join(changed)} in {data.uri}. "
        "These scores are for the earlier data. Run the grid again to score the new data."
    ]


def _changed_domains(
    workspace: Workspace, grid: GridRecord, results: Mapping[str, Result], data: Folder
) -> list[str]:
    one_per_task = {
        (entry.suite, entry.data_fingerprint): entry
        for entry in grid.entries
        if results[entry.trial_id].final
    }
    used = {
        (entry.suite, domain, fingerprint)
        for entry in one_per_task.values()
        if data.exists(entry.suite)
        for domain, fingerprint in workspace.spec(entry.trial_id).data.items()
    }
    return sorted(
        {
            f"{suite}/{domain}"
            for suite, domain, fingerprint in used
            if _fingerprint(data, manifest_path(suite, domain)) not in (None, fingerprint)
        }
    )


def _fingerprint(data: Folder, manifest: str) -> str | None:
    if (content := data.read(manifest)) is None:
        return None
    try:
        return json.loads(content)["fingerprint"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{data.uri}/{manifest} is damaged.") from error
