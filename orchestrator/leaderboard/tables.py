"""A grid's two Parquet tables. `docs/workspace.md` describes their columns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from dabench.orchestrator.leaderboard.scores import Score, picks, score_grid
from dabench.orchestrator.leaderboard.view import View, lay_out
from dabench.orchestrator.selection import RULES, find_rule
from dabench.orchestrator.workspace.records import Entry, GridRecord, Result
from dabench.orchestrator.workspace.workspace import Workspace

LEADERBOARD = (
    *("suite", "task", "method", "variant", "setting", "backbone", "data", "selection", "metric"),
    *("mean", "stderr", "seeds", "seeds_planned", "samples", "trial_ids"),
    *("steps", "protocol", "transductive", "note"),
)
PROVENANCE = (
    *("dabench_version", "engine_version", "method_version", "torch_version", "python_version"),
    *("device", "threads", "gpu_share", "gpu", "node"),
)


@dataclass(frozen=True)
class Tables:
    grid: GridRecord
    results: Mapping[str, Result]

    @classmethod
    def load(cls, workspace: Workspace, name: str | None = None) -> Self:
        """From the trials themselves, so it is never older than they are."""
        grid = workspace.grid(name)
        return cls(grid, workspace.results(grid.trials))

    def save(self, workspace: Workspace) -> None:
        for name, table in ("trials", self.trials), ("leaderboard", self.leaderboard):
            content = table.to_parquet(index=False)
            workspace.folder.write(f"grids/{self.grid.name}/{name}.parquet", content)

    @cached_property
    def scores(self) -> list[Score]:
        return score_grid(self.grid, self.results)

    @cached_property
    def trials(self) -> pd.DataFrame:
        rows = [_trial_row(entry, self.results[id]) for id, entry in self.grid.trials.items()]
        kinds = {f"{rule}_score": "float64" for rule in RULES}
        return pd.DataFrame(rows).astype(kinds | {f"{rule}_step": "Int64" for rule in RULES})

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        columns = {name: [getattr(score, name) for score in self.scores] for name in LEADERBOARD}
        return pd.DataFrame(columns | {"trial_ids": list(map(" ".join, columns["trial_ids"]))})

    def under(self, selection: str | None = None) -> pd.DataFrame:
        """The leaderboard under one rule: by default, the grid's own."""
        chosen = self.leaderboard["selection"] == self._rule(selection)
        return self.leaderboard[chosen].reset_index(drop=True)

    def view(self, selection: str | None = None) -> list[View]:
        rule = self._rule(selection)
        return lay_out([score for score in self.scores if score.selection == rule])

    def _rule(self, selection: str | None) -> str:
        return find_rule(selection or self.grid.selection)


def _trial_row(entry: Entry, result: Result) -> dict[str, Any]:
    row = {
        "trial_id": entry.trial_id,
        "suite": entry.suite,
        "task": entry.task,
        "method": entry.method,
        "variant": entry.variant,
        "setting": entry.hparams["setting"],
        "backbone": entry.hparams["backbone"],
        "seed": entry.seed,
        "sample": entry.sample,
        "hparams": json.dumps(entry.hparams, sort_keys=True),
        "status": "pending" if result.status == "running" else result.status,
        "error": result.error,
        "steps": result.steps,
        "train_seconds": result.train_seconds,
        "wall_seconds": result.wall_seconds,
        "weights_sha256": result.weights_sha256,
    }
    chosen = picks(entry, result)
    for rule in RULES:
        pick = chosen.get(rule)
        row[f"{rule}_score"] = pick.target.get(entry.metrics[0]) if pick else None
        row[f"{rule}_step"] = pick.step if pick else None
    row |= {"data": entry.data, "data_fingerprint": entry.data_fingerprint, "work": entry.work}
    return row | {name: result.provenance.get(name, "") for name in PROVENANCE}
