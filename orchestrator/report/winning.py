"""Writes the configurations that a selection rule chose as a grid file, which needs no search."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.orchestrator.grid.definition import LARGEST_FILE, LONGEST_NAME
from dabench.orchestrator.grid.stored import ORIGINAL_PLUGINS, RUN_AGAIN
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.workspace.storage import write_file

HEADING = "# The settings that won"
SUFFIX = "-winners"

Keys = dict[str, Any]


@dataclass(frozen=True)
class _Choice:
    """What one row chose on one task."""

    entry: Entry  # of a seed that chose `keys`
    keys: Keys  # those that most seeds chose, less the row's own
    other_seeds: dict[int, Keys]

    @property
    def task(self) -> str:
        return f"{self.entry.suite}/{self.entry.task}"


def write_winners(tables: Tables, selection: str | None, file: Path) -> list[str]:
    """Returns one warning per row and task that is left out."""
    grid, standings = tables.grid, tables.standings(selection)
    if not grid.definition:
        raise InputError(
            f"{grid.name} was run by an earlier dabench, which did not record its keys. {RUN_AGAIN}"
        )
    if file.exists() and not file.read_bytes().startswith(HEADING.encode()):
        raise InputError(f"{file} exists, and this command did not write it. Choose another name.")
    rule = standings[0].score.selection
    cells = [s for s in standings if s.entries and s.is_ranking_metric]
    cells = [s for s in cells if not s.entries[0].parents]  # no search chose anything for these
    decided = [s for s in cells if len(s.score.chosen) == s.score.seeds_planned]
    if not decided:
        raise InputError(f"{rule} has chosen for no row of {grid.name}: {cells[0].score.note}.")
    left_out = [
        f"{s.name} on {s.score.suite}/{s.score.task} is left out: {s.score.note}."
        for s in cells
        if s not in decided
    ]
    document = {
        "name": grid.name[: LONGEST_NAME - len(SUFFIX)] + SUFFIX,
        **_methods_and_datasets(list(map(_choice, decided))),
        "seeds": sorted({entry.seed for entry in grid.entries}),
        "selection": rule,
        "baselines": False,  # each row has its own winning values, source-only too
        "keep": [kept for kept in grid.definition.get("keep", ()) if kept != "source_val"],
        "resources": grid.definition.get("resources"),
        "plugins": [os.path.relpath(path, file.resolve().parent) for path in _plugins(tables)],
    }
    comments = [f"{HEADING} in {grid.name}, by the rule {rule}.", *(f"# {s}" for s in left_out)]
    content = "\n".join([*(" ".join(line.split()) for line in comments), _yaml(document)]).encode()
    if len(content) > LARGEST_FILE:
        raise InputError(f"The winners of {grid.name} are too many for one grid file.")
    write_file(file, content)
    return left_out


def _plugins(tables: Tables) -> list[str]:
    """The user's own files. A grid from a bundle has only the workspace's copies."""
    definition, workspace = tables.grid.definition, tables.workspace
    if ORIGINAL_PLUGINS in definition or workspace is None:
        return definition.get(ORIGINAL_PLUGINS, [])
    return [f"{workspace.folder.uri}/{copy}" for copy in definition.get("plugins", ())]


def _choice(standing: Standing) -> _Choice:
    chosen = {trial_id for trial_id, _ in standing.score.chosen.values()}
    entries = (entry for entry in standing.entries if entry.trial_id in chosen)
    alike = grouped(entries, lambda entry: repr(sorted(entry.given.items())))
    usual = max(alike, key=len)[0]
    keys = {key: value for key, value in usual.given.items() if key not in usual.own_keys}
    others = {
        entry.seed: differing
        for group in alike
        for entry in group
        if (differing := _differing(entry, usual))
    }
    return _Choice(usual, keys, dict(sorted(others.items())))


def _differing(entry: Entry, usual: Entry) -> Keys:
    values = entry.settings
    return {
        key: values[key]
        for key in {**usual.given, **entry.given}
        if key in values and values[key] != usual.settings.get(key)
    }


def _methods_and_datasets(choices: Sequence[_Choice]) -> Keys:
    """Each key goes to the widest place where it holds: the grid, a method, a task or one row."""
    shared = _take_shared(choices)
    for same in grouped(choices, lambda choice: choice.entry.method):
        shared |= {f"{same[0].entry.method}.{k}": v for k, v in _take_shared(same).items()}
    tasks = {same[0].task: _take_shared(same) for same in grouped(choices, lambda c: c.task)}
    rows = grouped(choices, lambda choice: (choice.entry.method, choice.entry.variant))
    return {
        "methods": list(_items((row[0].entry.method, _row_keys(row, len(tasks))) for row in rows)),
        "datasets": list(_items(tasks.items())),
        "set": shared,
    }


def _take_shared(choices: Sequence[_Choice]) -> Keys:
    """Removes the keys in which these choices agree, and returns them."""
    shared = {
        key: value
        for key, value in choices[0].keys.items()
        if all(key in choice.keys and choice.keys[key] == value for choice in choices)
    }
    for choice in choices:
        for key in shared:
            del choice.keys[key]
    return shared


def _row_keys(row: Sequence[_Choice], tasks: int) -> Keys:
    entry = row[0].entry
    keys = {"label": entry.row_label} if entry.row_label else {}
    by_task = {c.task: c.keys | ({"seeds": c.other_seeds} if c.other_seeds else {}) for c in row}
    listed = len(row) < tasks or any(by_task.values())
    return keys | entry.own_keys | ({"datasets": list(_items(by_task.items()))} if listed else {})


def _items(named: Iterable[tuple[str, Keys]]) -> Iterator[str | dict[str, Keys]]:
    return ({name: keys} if keys else name for name, keys in named)


def _yaml(document: Mapping[str, Any]) -> str:
    """Keys without a value are left out."""
    writer, stream = YAML(typ="safe", pure=True), io.StringIO()
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.default_flow_style = False
    writer.indent(sequence=4, offset=2)
    given = {key: value for key, value in document.items() if value or value is False}
    writer.dump(given, stream)
    return stream.getvalue()
