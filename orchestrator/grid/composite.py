"""Rows that are made of other rows of the grid, such as `- ensemble: {of: dann}`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from dabench.datasets.suite import Protocol, Task
from dabench.errors import InputError
from dabench.methods.composite._base import Composite, list_composites
from dabench.names import choose, normalize
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.items import Variant
from dabench.orchestrator.grid.labelled import SEMI, WITH_LABELS
from dabench.orchestrator.grid.resolve import Cell
from dabench.orchestrator.grid.rows import Row, checked_label
from dabench.orchestrator.grid.values import section, texts
from dabench.orchestrator.records.grid import Entry, spelled, with_keys
from dabench.orchestrator.records.hparams import ROLES, Hparams
from dabench.orchestrator.records.spec import Labels, TrialSpec
from dabench.setting import Setting

DEFAULT_PARENT = "source_only"
NETWORK = "backbone", "weights"  # where the parents differ in these, the row names them all


@dataclass(frozen=True)
class CompositeRow:
    method: type[Composite]
    of: tuple[str, ...]
    label: str
    semi: bool = False  # it gets the user's labels, and so do those of its parents that can

    @property
    def keys(self) -> dict[str, str]:
        keys = {} if self.of == (DEFAULT_PARENT,) else {"of": " + ".join(self.of)}
        return keys | (SEMI if self.semi else {})

    @property
    def variant(self) -> str:
        return spelled(self.keys)

    def __str__(self) -> str:
        return with_keys(self.method.name, self.keys)


@dataclass(frozen=True, eq=False)
class CompositeCell:
    """One such row on one task."""

    row: CompositeRow
    task: Task
    parents: Sequence["Cell | CompositeCell"]
    grid_seeds: Sequence[int]
    labels: Labels = ()

    @property
    def over_seeds(self) -> bool:
        """An ensemble of one row is one model, made of all that row's seeds."""
        return len(self.row.of) == 1 and not self.row.method.adapts()

    @property
    def seeds(self) -> Sequence[int]:
        shared = [
            seed for seed in self.grid_seeds if len(self.parents_of(seed)) == len(self.row.of)
        ]
        return shared[:1] if self.over_seeds else shared

    def parents_of(self, seed: int) -> list["Cell | CompositeCell"]:
        return [parent for parent in self.parents if seed in parent.seeds]

    @property
    def protocol(self) -> Protocol:
        return self.parents[0].protocol

    @cached_property
    def hparams(self) -> Hparams:
        return self.inherited([parent.hparams for parent in self.parents])

    def inherited(self, parents: Sequence[Hparams]) -> Hparams:
        """The first parent's common keys, so that it has that parent's baseline."""
        values = {key: value for key, value in parents[0].items() if key in ROLES}
        values |= {key: " + ".join(dict.fromkeys(p[key] for p in parents)) for key in NETWORK}
        settings = {parent.setting for parent in parents}
        if self.labels:
            values |= SEMI | {"target_labels": len(self.labels)}
        elif len(settings) > 1 or (self.row.method.adapts() and settings == {Setting.DG}):
            values["setting"] = str(Setting.DA)
        return Hparams(values)

    def refusal(self) -> str | None:
        method, protocol = self.row.method, self.protocol
        keys = [parent.hparams for parent in self.parents]
        if any(each.setting is Setting.SUPERVISED for each in keys):
            return "a supervised row is scored on other images"
        if len({(k.loop.protocol, k.loop.unknown_below, k.target_labels) for k in keys}) > 1:
            return "its rows differ in `protocol`, `unknown_below` or `target_labels`"
        if method.needs_features and not all(each.frozen for each in keys):
            return "it reads frozen features. Add --set frozen=true"
        if method.needs_closed_set and protocol.open_set:
            return "it knows nothing of the class `unknown`"
        if self.over_seeds and sum(len(parent.seeds) for parent in self.parents) < 2:
            return "it needs two or more seeds, or a list of rows in `of`"
        drawn = protocol.scored == "rest" or keys[0].target_labels
        if self.over_seeds and (drawn or self.task.target in protocol.shares):
            return "each seed is scored on images of its own"
        return None


@dataclass(frozen=True)
class PlannedComposite:
    cell: CompositeCell
    spec: TrialSpec
    entry: Entry


def split_rows(grid: Grid, trained: Collection[str]) -> tuple[Grid, list[Variant]]:
    """The grid of the rows that train, and the other rows. A plugin may take such a name."""
    names = list_composites().keys() - set(trained)
    composite = [item for item in grid.methods if normalize(item.method) in names]
    if composite and len(composite) == len(grid.methods):
        raise InputError(f"{composite[0].method} is made of other rows. Add -m {DEFAULT_PARENT}.")
    return replace(grid, methods=tuple(v for v in grid.methods if v not in composite)), composite


def composite_cells(
    grid: Grid, items: Sequence[Variant], rows: Sequence[Row], cells: Sequence[Cell]
) -> list[CompositeCell]:
    """A row may be made of those above it. It runs on each task that has all of them."""
    above: list[Row | CompositeRow] = [*rows, *(cell.row for cell in cells)]
    made: list[CompositeCell] = []
    for row in dict.fromkeys(map(_row, items)):
        if any((other.label or str(other)) == (row.label or str(row)) for other in above):
            raise InputError(f"Two rows would both be shown as '{row.label or row}'.")
        named = [_row_named(typed, row, above) for typed in row.of]
        above.append(row)
        for task in dict.fromkeys(cell.task for cell in cells):
            known: list[Cell | CompositeCell] = [*cells, *made]
            parents = [[c for c in known if (c.task, str(c.row)) == (task, n)] for n in named]
            if not all(parents):
                continue
            cell = CompositeCell(row, task, [*chain(*parents)], grid.seeds)
            if not (reason := cell.refusal()):
                made.append(cell)
            elif not grid.skip_refused:
                raise InputError(f"{row} cannot run on {task}: {reason}.")
    return made


def semi_composites(
    made: Sequence[CompositeCell], cells: Sequence[Cell], labels: Labels
) -> Iterator[CompositeCell]:
    """The twin of each row that can gain from the user's labels."""
    semi = {(cell.task, str(cell.row)): cell for cell in cells}
    twins: dict[Cell | CompositeCell, Cell | CompositeCell] = {
        cell: semi.get(
            (cell.task, with_keys(cell.row.method.name, {**cell.row.keys, **SEMI})), cell
        )
        for cell in cells
    }
    for cell in made if labels else ():
        row, parents = cell.row, [twins.get(parent, parent) for parent in cell.parents]
        gains = row.method.adapts() or parents != cell.parents
        if gains and cell.hparams.setting is not Setting.SEMI:
            row = replace(row, semi=True, label=row.label and row.label + WITH_LABELS)
            twins[cell] = twin = replace(cell, row=row, parents=parents, labels=labels)
            yield twin


def composite_trials(
    cells: Sequence[CompositeCell], trained: Mapping[tuple[Cell, int], tuple[TrialSpec, Entry]]
) -> Iterator[PlannedComposite]:
    """`trained` has each cell's default configuration by seed, where its data is at hand."""
    made: dict[tuple[Cell | CompositeCell, int], tuple[TrialSpec, Entry]] = dict(trained.items())
    for cell in cells:
        for seed in cell.seeds:
            seeds = cell.grid_seeds if cell.over_seeds else [seed]
            places = [(parent, own) for own in seeds for parent in cell.parents_of(own)]
            if all(place in made for place in places):
                made[cell, seed] = _trial(cell, [made[place] for place in places])
                yield PlannedComposite(cell, *made[cell, seed])


def _trial(
    cell: CompositeCell, parents: Sequence[tuple[TrialSpec, Entry]]
) -> tuple[TrialSpec, Entry]:
    (first, model), entries = parents[0], [entry for _, entry in parents]
    row, hparams = cell.row, cell.inherited([spec.hparams for spec, _ in parents])
    spec = TrialSpec(
        *(row.method.name, row.method.version, first.task, first.protocol, first.data),
        *(hparams, first.seed),
        parents=tuple(entry.trial_id for entry in entries),
        labels=cell.labels or first.labels,
        copies=first.copies,
    )
    adapts_on_scored = row.method.adapts() and first.protocol.scored == "adapted"
    return spec, replace(
        model,
        trial_id=spec.id,
        method=row.method.name,
        title=row.method.title,
        variant=row.variant,
        row_keys=row.keys,
        swept=(),
        row_label=row.label,
        hparams=hparams,
        given={"of": " + ".join(row.of)},
        parents=spec.parents,
        transductive=adapts_on_scored or any(entry.transductive for entry in entries),
        weights_name=" + ".join(dict.fromkeys(entry.weights_name for entry in entries)),
        tuned_on=tuple(dict.fromkeys(seen for entry in entries for seen in entry.tuned_on)),
        source_validates=True,
        added=False,
        trains=any(entry.trains for entry in entries),
        work=0,
    )


def _row(item: Variant) -> CompositeRow:
    method = list_composites()[normalize(item.method)]
    if item.datasets:
        raise InputError(f"{method.name} runs where its rows do, so it takes no `datasets`.")
    keys = section(dict(item.keys), ("of", "label"), method.name)
    of = texts(keys.get("of", DEFAULT_PARENT), f"{method.name}'s of")
    if not of or len(set(map(normalize, of))) < len(of):
        raise InputError(f"{method.name}'s `of` must name at least one row, and each only once.")
    return CompositeRow(method, of, checked_label(keys.get("label")))


def _row_named(typed: str, asking: CompositeRow, above: Sequence[Row | CompositeRow]) -> str:
    """By its label or its name in the table, or by its method if that has one row."""
    rows = list({str(row): row for row in above}.values())
    methods = [row.method.name for row in rows]
    names = {row.method.name: row for row in rows if methods.count(row.method.name) == 1}
    names |= {str(row): row for row in rows} | {row.label: row for row in rows if row.label}
    try:
        return str(names[choose(typed, names, "row")])
    except InputError as error:
        raise InputError(f"{asking} is made of a row that the grid lacks. {error}") from None
