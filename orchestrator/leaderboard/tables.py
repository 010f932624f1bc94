"""A grid's results, and the tables that are made of them. Each is computed when first asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pandas as pd

from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.names import choose
from dabench.orchestrator.leaderboard.agreement import Vote
from dabench.orchestrator.leaderboard.columns import (
    leaderboard_table,
    prediction_columns,
    trials_table,
)
from dabench.orchestrator.leaderboard.combine import combine
from dabench.orchestrator.leaderboard.predictions import Predictions
from dabench.orchestrator.leaderboard.ranking import rank
from dabench.orchestrator.leaderboard.scores import Score, score_grid
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.selection import AGREEMENT, ORACLE, RULES, find_rule
from dabench.orchestrator.workspace.late_scores import with_late_scores
from dabench.orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class Tables:
    grid: GridRecord
    results: Mapping[str, Result]
    workspace: Workspace | None = None  # holds the stored predictions and the trials' specs
    baseline: str | None = None  # the row that gains are over, in place of each row's source-only
    _scores: dict[str, list[Score]] = field(default_factory=dict, init=False, repr=False)
    _standings: dict[str, list[Standing]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def load(cls, workspace: Workspace, *names: str | None) -> Self:
        """Loads one grid or several. It reads the trials themselves, so it is up to date."""
        grids = list({grid.name: grid for grid in map(workspace.grid, names or [None])}.values())
        results = workspace.results(trial_id for grid in grids for trial_id in grid.trials)
        grid = grids[0] if len(grids) == 1 else combine(grids, workspace, results)
        return cls(grid, with_late_scores(workspace, results), workspace)

    def against(self, typed: str | None) -> Self:
        """With gains over the row of this name, whatever its setting or recipe."""
        if typed is None:
            return self
        rows = {standing.name for standing in self.ranked(ORACLE)}
        return replace(self, baseline=choose(typed, rows, "row"))

    def save(self, workspace: Workspace) -> None:
        for name, table in ("trials", self.trials), ("leaderboard", self.leaderboard):
            content = table.to_parquet(index=False)
            workspace.folder.write(f"grids/{self.grid.name}/{name}.parquet", content)

    @cached_property
    def trials(self) -> pd.DataFrame:
        return trials_table(self.grid, self.results_under(self.grid.selection))

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """The leaderboard under each of `rules`."""
        return leaderboard_table([s for rule in self.rules for s in self.ranked(rule)])

    @cached_property
    def predictions(self) -> Predictions:
        if self.workspace is None:
            raise ValueError("Stored predictions need the workspace: use Tables.load.")
        return Predictions(self.workspace, self.results)

    @property
    def rules(self) -> list[str]:
        """AGREEMENT reads a file of every trial, so it is here only if the grid selects by it."""
        return [rule for rule in RULES if rule != AGREEMENT or rule == self.grid.selection]

    def results_under(self, rule: str) -> Mapping[str, Result]:
        """With the scores that this rule compares."""
        return self.vote.results if rule == AGREEMENT and self.workspace else self.results

    @cached_property
    def vote(self) -> Vote:
        return Vote(self.grid, self.results, self.predictions)

    def standings(self, selection: str | None = None) -> Sequence[Standing]:
        """The standings under one rule: by default, the grid's own."""
        rule = find_rule(selection or self.grid.selection)
        if not (standings := self.ranked(rule)):
            raise InputError(f"The rule {rule} scores no row of {self.grid.name}.")
        return standings

    def under(self, selection: str | None = None, details: bool = False) -> pd.DataFrame:
        """The leaderboard under one rule. `details` adds the columns that read predictions."""
        standings = self.standings(selection)
        table = leaderboard_table(standings)
        return table.join(prediction_columns(standings, self.predictions)) if details else table

    @cached_property
    def _scored_on_a_part(self) -> set[str]:
        """The trials that train on target labels under a protocol that scores the adapted images.

        Such a trial is scored only on the images whose labels it did not see.
        """
        finished = (e for e in self.grid.entries if self.results[e.trial_id].status == "done")
        found = set()
        for task in grouped(finished, lambda e: (e.suite, e.task, e.hparams.loop.protocol)):
            labelled = [e.trial_id for e in task if e.hparams.setting.sees_target_labels]
            in_training = any(e.transductive and e.hparams.setting.adapts for e in task)
            if labelled and (in_training or self._transductive(labelled[0])):
                found.update(labelled)
        return found

    def _transductive(self, trial_id: str) -> bool:
        """An entry says this only if its method adapts. The spec says it for any method."""
        stored = self.workspace.spec(trial_id) if self.workspace else None
        return stored is not None and stored.protocol.scored == "adapted"

    def _scored(self, rule: str) -> list[Score]:
        if rule not in self._scores:
            self._scores[rule] = score_grid(self.grid, self.results_under(rule), [rule])
        return self._scores[rule]

    def ranked(self, rule: str) -> list[Standing]:
        if rule not in self._standings:
            scores = self._scored(rule), self._scored(ORACLE)
            self._standings[rule] = rank(
                *scores, self.grid.entries, self.results, self._scored_on_a_part, self.baseline
            )
        return self._standings[rule]
