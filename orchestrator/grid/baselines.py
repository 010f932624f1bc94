"""Adds each row's matched baseline: source-only, with the same value for every common key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dabench.grouping import grouped
from dabench.hparams import Role
from dabench.methods import Method
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.keys import keys_of
from dabench.orchestrator.grid.resolve import Cell
from dabench.orchestrator.grid.rows import Row
from dabench.orchestrator.records.hparams import keys_with
from dabench.orchestrator.records.recipes import COMMON
from dabench.setting import Setting, is_source_only

# A method that learns `unknown` has no threshold to share, so it stands beside the best of these.
THRESHOLDS = 0.5, 0.8, 0.9, 0.95, 0.99
FOLLOWING = "eval_every", "weights", "centre_crop"  # unless they are given, other keys decide them


def is_baseline(cell: Cell) -> bool:
    return is_source_only(cell.row.method.name, cell.hparams.setting)


def with_baselines(grid: Grid, cells: Sequence[Cell], source_only: type[Method]) -> list[Cell]:
    """A grid that lists no baseline gets one only for a method that leaves the task's recipe."""
    if not grid.baselines:
        return [*cells]
    complete: list[Cell] = []
    for on_task in grouped(cells, lambda cell: cell.task):
        baselines = [cell for cell in on_task if is_baseline(cell)]
        listed = bool(baselines)
        for cell in [cell for cell in on_task if _has_a_baseline(cell, grid)]:
            if not (listed or _differing(cell, _with_its_given_keys(cell, source_only))):
                continue
            for twin in _twins(cell, source_only):
                row = Row(source_only, _own_keys(twin, grid, baselines), added=True)
                if all(_differing(twin, b) and b.row.variant != row.variant for b in baselines):
                    baselines.append(replace(twin, row=row))
                    on_task.insert(on_task.index(cell), baselines[-1])
        complete += on_task
    return complete


def _has_a_baseline(cell: Cell, grid: Grid) -> bool:
    """No one row can match a row whose seeds have keys of their own."""
    compared = not is_baseline(cell) and cell.hparams.setting is not Setting.SUPERVISED
    return compared and cell.row.method.trains and len(cell.seeds) == len(grid.seeds)


def _twins(cell: Cell, source_only: type[Method]) -> list[Cell]:
    space = {key: found for key, found in cell.searched.items() if key in shared_keys(cell)}
    twin = replace(_moved_to(cell, _with_its_given_keys(cell, source_only)), space=space)
    if cell.row.method.answers_unknown:
        return [_given(twin, {"unknown_below": threshold}) for threshold in THRESHOLDS]
    return [twin]


def _own_keys(twin: Cell, grid: Grid, baselines: Sequence[Cell]) -> dict[str, Any]:
    """The keys that turn the grid's plain source-only row into this one."""
    for plain in baselines:
        if not plain.row.variant:
            return dict(_moved_to(twin, plain).fixed.items() - plain.fixed.items())
    for_all = [grid.set, grid.flags, *(keys for _, keys in grid.dataset_keys)]
    return {
        key: value
        for key, value in twin.fixed.items()
        if not any(key in keys and keys[key] == value for keys in for_all)
    }


def _with_its_given_keys(cell: Cell, source_only: type[Method]) -> Cell:
    own = {"setting", "target_labels", *keys_with(Role.AVERAGING)}
    fixed = {k: v for k, v in cell.fixed.items() if k in keys_of(source_only) and k not in own}
    return replace(cell, row=Row(source_only), fixed=fixed, space={})


def _moved_to(model: Cell, cell: Cell) -> Cell:
    """The cell, with as few more keys as give it the model's values."""
    differing = _differing(model, cell)
    cell = _given(
        cell, {k: v for k, v in differing.items() if k not in FOLLOWING or k in model.fixed}
    )
    return _given(cell, _differing(model, cell))


def _given(cell: Cell, keys: Mapping[str, Any]) -> Cell:
    return replace(cell, fixed={**cell.fixed, **keys})


def _differing(model: Cell, cell: Cell) -> dict[str, Any]:
    values = model.hparams
    return {key: values[key] for key in shared_keys(model) if values[key] != cell.hparams[key]}


def shared_keys(cell: Cell) -> list[str]:
    own = keys_with(Role.SCORING) if cell.row.method.answers_unknown else ()
    return [key for key in COMMON if key not in own]
