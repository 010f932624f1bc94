"""A user's own target labels: the rows that train on them, and the trials that score those rows.

A model cannot be scored on the labels that it trained on. So each such trial gets one helper per
fold, which trains without that fold's labels and predicts them.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar, get_args, get_type_hints

import numpy as np

from dabench.datasets.loading.label_sets import UNKNOWN
from dabench.datasets.store.store import Store
from dabench.datasets.suite import UNLABELLED, Suite
from dabench.datasets.user.label_sheet import read_sheet
from dabench.errors import InputError
from dabench.methods import Method
from dabench.methods.registry import settings_class
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.resolve import Cell, Refused
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.records.spec import Labels, TrialSpec
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.setting import Setting

FOLDS = 5
FEWEST = 10
SEMI = {"setting": str(Setting.SEMI)}
WITH_LABELS = " + labels"  # follows a row's label


@dataclass(frozen=True)
class OwnLabels:
    labels: Labels = ()
    folds: Sequence[int] = ()  # one per label
    target_images: int = 0
    unused: Sequence[str] = ()  # per partly labelled target, why no row trains on its labels


def read_own_labels(grid: Grid, cells: Sequence[Cell], data: DataFolder) -> OwnLabels:
    """Those of `--labels`, and those of a target that `data add` found partly labelled."""
    targets = {f"{cell.task.suite}/{cell.task.target}": cell for cell in cells}
    if len(targets) > 1 and grid.labels:
        raise InputError("--labels belongs to one target. Choose its task with -d.")
    unused = []
    for name, cell in targets.items():
        own = _read(cell.suite, cell.task.target, grid.labels, data)
        count = len(own.labels)
        if count >= FEWEST and len(targets) == 1:
            return own
        if count < FEWEST and grid.labels:
            raise InputError(f"{grid.labels} has {count} labels. Training needs {FEWEST}.")
        if count:
            cause = f"a grid with one target, such as -d {cell.task}" if count >= FEWEST else FEWEST
            unused.append(f"No row trains on the {count} labels of {name}. That needs {cause}.")
    return OwnLabels(unused=tuple(unused))


def _read(suite: Suite, name: str, sheet: Path | None, data: DataFolder) -> OwnLabels:
    if suite.domain(name).labelled and not sheet:
        return OwnLabels()
    manifest = data.prepared(suite, name)
    if sheet and not manifest:
        raise InputError(f"--labels needs the images of {suite.name}/{name}. Prepare them.")
    if not (manifest and (sheet or manifest.labelled)):
        return OwnLabels()

    data.pull_domain(suite.name, name)
    store, classes = Store.open(data.local, manifest), [*manifest.classes, UNKNOWN]
    is_labelled, in_training = store.labels != UNLABELLED, store.splits == "train"
    given = np.flatnonzero(is_labelled & in_training & (not is_labelled[in_training].all()))
    found = {int(row): store.labels[row] for row in given}
    if sheet:
        rows = {name: row for row, name in enumerate(store.names)}
        found |= read_sheet(sheet, rows, manifest.classes)
    labels = tuple((row, classes[found[row]]) for row in sorted(found))
    # Copies of an image, and the frames of one video, share a fold.
    folds = [int(store.digests[store.groups[row]], 16) % FOLDS for row, _ in labels]
    return OwnLabels(labels, folds, len(store))


def with_semi_rows(cells: Sequence[Cell], own: OwnLabels) -> list[Cell]:
    """Each row whose method has the setting `semi` gets a twin in that setting."""
    if not own.labels:
        return [*cells]
    complete = {(cell.task, str(cell.row), *cell.seeds): cell for cell in cells}
    for key, cell in [*complete.items()]:
        row, fixed = cell.row, {**cell.fixed, **SEMI, "target_labels": len(own.labels)}
        if cell.hparams.setting is Setting.SEMI:
            complete[key] = replace(cell, fixed=fixed)
        elif _has_semi_form(row.method) and not row.added:
            label = row.label and row.label + WITH_LABELS
            twin = replace(cell, row=replace(row, keys={**row.keys, **SEMI}, label=label))
            with suppress(Refused):
                if (twin := replace(twin, fixed=fixed)).hparams:
                    complete.setdefault((cell.task, str(twin.row), *cell.seeds), twin)
    return [*complete.values()]


def _has_semi_form(method: type[Method]) -> bool:
    return "semi" in get_args(get_type_hints(settings_class(method))["setting"])


class Planned(Protocol):
    @property
    def spec(self) -> TrialSpec: ...
    @property
    def entry(self) -> Entry: ...


P = TypeVar("P", bound=Planned)


def fold_helpers(planned: Sequence[P], own: OwnLabels) -> Iterator[P]:
    """Parents come before what is made of them, and so do their helpers."""
    learners = [one for one in planned if one.spec.labels and not one.entry.is_helper]
    for fold in sorted(set(own.folds)):
        kept = tuple(label for label, f in zip(own.labels, own.folds, strict=True) if f != fold)
        ids: dict[str, str] = {}
        for one in learners:
            parents = tuple(ids.get(parent, parent) for parent in one.spec.parents)
            spec = replace(one.spec, labels=kept, parents=parents)
            ids[one.spec.id] = spec.id
            entry = replace(one.entry, trial_id=spec.id, fold_of=one.spec.id, parents=parents)
            yield replace(one, spec=spec, entry=entry)  # type: ignore[type-var]
