"""Combines several grids. Rows with the same name join only if they are the same experiment."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dabench.grouping import grouped
from dabench.orchestrator.records.grid import Entry, GridRecord, spelled
from dabench.orchestrator.records.recipes import RECIPE
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class GridRow:
    """One grid's trials of one method and variant, in one suite."""

    grid: str
    entries: Sequence[Entry]
    early_stopping: bool
    code: Hashable | None  # the versions that ran; unknown until a trial has finished

    @cached_property
    def tasks(self) -> dict[str, list[Entry]]:
        return {cell[0].task: cell for cell in grouped(self.entries, lambda entry: entry.task)}

    def joins(self, other: "GridRow") -> bool:
        if self.early_stopping != other.early_stopping:
            return False
        if None not in (self.code, other.code) and self.code != other.code:
            return False
        if shared := self.tasks.keys() & other.tasks.keys():
            return all(_same_experiment(self.tasks[task], other.tasks[task]) for task in shared)
        return _budgets(self.entries) == _budgets(other.entries)


def combine(
    grids: Sequence[GridRecord], workspace: Workspace, results: Mapping[str, Result]
) -> GridRecord:
    """Rows that share a name but cannot join get their grid's name in their variant."""
    rows = [
        GridRow(grid.name, entries, grid.early_stopping, _code(entries, workspace, results))
        for grid in grids
        for entries in grouped((e for e in grid.entries if not e.is_helper), _name)
    ]
    entries = []
    for namesakes in grouped(rows, lambda row: _name(row.entries[0])):
        groups = _join(namesakes)
        for group in groups:
            apart = {"grid": "+".join(row.grid for row in group)} if len(groups) > 1 else {}
            entries += [
                replace(
                    entry,
                    variant=", ".join(filter(None, [entry.variant, spelled(apart)])),
                    row_keys={**entry.row_keys, **apart},
                )
                for entry in _distinct_entries(group)
            ]
    entries = _relabelled(entries)
    entries += [entry for grid in grids for entry in grid.entries if entry.is_helper]
    name, stops = "+".join(g.name for g in grids), any(g.early_stopping for g in grids)
    return GridRecord(name, grids[0].selection, entries, stops)


def _relabelled(entries: Sequence[Entry]) -> list[Entry]:
    """A joined row takes its first label. Rows that would be shown alike lose their labels."""
    rows = {
        (row[0].method, row[0].variant): next((e.row_label for e in row if e.row_label), "")
        for row in grouped(entries, lambda entry: (entry.method, entry.variant))
    }
    plain = {f"{method} ({variant})" if variant else method for method, variant in rows}
    uses = Counter([*rows.values(), *plain])
    labels = {row: label for row, label in rows.items() if uses[label] == 1}
    return [replace(e, row_label=labels.get((e.method, e.variant), "")) for e in entries]


def _name(entry: Entry) -> Hashable:
    return entry.suite, entry.method, entry.variant


def _join(rows: Sequence[GridRow]) -> list[list[GridRow]]:
    groups: list[list[GridRow]] = []
    for row in rows:
        if group := next((group for group in groups if all(map(row.joins, group))), None):
            group.append(row)
        else:
            groups.append([row])
    return [
        part
        for group in groups
        for part in ([group] if _has_same_seeds(group) else [[row] for row in group])
    ]


def _distinct_entries(rows: Sequence[GridRow]) -> list[Entry]:
    unique = {(e.task, e.sample, e.trial_id): e for row in rows for e in row.entries}
    return sorted(unique.values(), key=lambda entry: entry.seed)


def _has_same_seeds(rows: Sequence[GridRow]) -> bool:
    """Whether every task has the same seeds, which an average over tasks needs."""
    cells = grouped(_distinct_entries(rows), lambda entry: entry.task)
    return len({frozenset(entry.seed for entry in cell) for cell in cells}) == 1


def _same_experiment(ours: Sequence[Entry], theirs: Sequence[Entry]) -> bool:
    """Whether the trials of two rows on one task differ in nothing but their seeds."""
    seeds = {entry.seed for entry in ours} & {entry.seed for entry in theirs}

    def describe(cell: Sequence[Entry]) -> tuple[set[Hashable], set[str]]:
        settings: set[Hashable] = {
            (e.sample, e.data_fingerprint, repr(sorted(e.hparams.items()))) for e in cell
        }
        return settings, {entry.trial_id for entry in cell if entry.seed in seeds}

    return describe(ours) == describe(theirs)


def _budgets(entries: Sequence[Entry]) -> Hashable:
    recipes = frozenset(tuple(map(e.hparams.get, RECIPE)) for e in entries if e.sample == 0)
    return recipes, max(entry.sample for entry in entries)


def _code(
    entries: Sequence[Entry], workspace: Workspace, results: Mapping[str, Result]
) -> Hashable | None:
    for entry in entries:
        if results[entry.trial_id].final:
            return workspace.spec(entry.trial_id).code
    return None
