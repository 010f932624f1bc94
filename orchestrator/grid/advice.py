"""Warnings about a grid that may not answer the question that was meant."""

from collections.abc import Iterable, Iterator, Sequence

from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.orchestrator.grid.baselines import is_baseline, shared_keys
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.resolve import Cell
from dabench.orchestrator.records import recipes
from dabench.orchestrator.selection import AGREEMENT, RULES, rule_for
from dabench.setting import Setting


def advise(grid: Grid, cells: Sequence[Cell]) -> list[str]:
    _check_rule(grid, cells)
    closed = () if grid.selection == AGREEMENT else _closed_set(cells)  # the vote leaves those out
    searching = _search(grid, cells) if grid.search.samples > 1 else ()
    return [*(_baselines(grid, cells) if grid.baselines else ()), *closed, *searching]


def _check_rule(grid: Grid, cells: Sequence[Cell]) -> None:
    """Refuses rows that would train, and then get no score under the grid's rule."""
    unscored = _methods(
        cell
        for cell in cells
        if RULES[rule_for(grid.selection, cell.hparams.setting)].reads == "frozen_features"
        if not cell.hparams.frozen
    )
    if unscored:
        raise InputError(
            f"The rule {grid.selection} compares frozen features, so it cannot score {unscored}. "
            "Add --set frozen=true, or choose another rule with --selection."
        )


def _baselines(grid: Grid, cells: Sequence[Cell]) -> Iterator[str]:
    """A gain is fair only over a source-only row that is trained and searched in the same way."""
    alone: list[Cell] = []
    unmatched: dict[str, list[Cell]] = {}
    seed = min(grid.seeds)
    for on_task in grouped(cells, lambda cell: cell.task):
        baselines = [cell for cell in on_task if is_baseline(cell)]
        for cell in on_task:
            if cell in baselines or cell.hparams.setting is Setting.SUPERVISED:
                continue
            if not baselines:
                alone.append(cell)
                continue
            keys = shared_keys(cell)
            each = (
                recipes.differences(cell.samples(seed), b.samples(seed), keys) for b in baselines
            )
            if found := min(each, key=recipes.distance):
                unmatched.setdefault(", ".join(d.key for d in found), []).append(cell)
    if alone:
        yield f"No source-only row stands beside {_methods(alone)}. For gains, add -m source_only."
    for keys_named, alike in unmatched.items():
        yield (
            f"No source-only row shares the search ({keys_named}) of {_methods(alike)}. "
            "Search the same keys for both, in `search.space`."
        )


def _closed_set(cells: Sequence[Cell]) -> Iterator[str]:
    if methods := _methods(
        cell
        for cell in cells
        if cell.protocol.open_set and cell.hparams.setting.sees_unlabelled_target
        if not cell.row.method.answers_unknown
    ):
        yield (
            f"The target has unknown classes, which {methods} will adapt to as if they were known. "
            "Such a model may reject nothing. osbp is made for open sets."
        )


def _search(grid: Grid, cells: Sequence[Cell]) -> Iterator[str]:
    asked = {key.rpartition(".")[2] for key in grid.search.space}
    for name in sorted(asked & {key.rpartition(".")[2] for key in grid.flags}):
        yield f"--set fixes {name}, which the grid would search."
    if methods := _methods(cell for cell in cells if not cell.searched):
        yield f"There is nothing to search for {methods}: each has one sample."
    blind = _methods(c for c in cells if c.searched and not c.row.method.source_validates)
    if blind and RULES[grid.selection].reads == "source_val":
        yield (
            f"{grid.selection} cannot rank the samples of {blind}, and takes the first. "
            "A label-free rule can: neighbours on frozen features, or else info_max if the "
            "target has every class in similar numbers."
        )


def _methods(cells: Iterable[Cell]) -> str:
    return ", ".join(dict.fromkeys(cell.row.method.name for cell in cells))
