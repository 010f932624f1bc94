"""Expands a grid into trials. Whatever is wrong with a grid is found here, before any training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dabench.datasets.loading.batches import common_channels
from dabench.datasets.loading.label_sets import unseen_class_warnings
from dabench.datasets.prepare.prepare import prepare_command
from dabench.datasets.registry import parse_task
from dabench.datasets.store.store import Manifest, class_warnings
from dabench.datasets.suite import Suite, Task
from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.plugins.backbones import backbones_of
from dabench.methods.plugins.source import Plugin
from dabench.methods.registry import list_methods, method_named, methods_of, replacement_notes
from dabench.metrics import METRICS
from dabench.orchestrator.grid.advice import advise
from dabench.orchestrator.grid.baselines import with_baselines
from dabench.orchestrator.grid.composite import (
    CompositeCell,
    PlannedComposite,
    composite_cells,
    composite_trials,
    semi_composites,
    split_rows,
)
from dabench.orchestrator.grid.definition import MOST_TRIALS, Grid
from dabench.orchestrator.grid.keys import stored_keys
from dabench.orchestrator.grid.labelled import (
    OwnLabels,
    fold_helpers,
    read_own_labels,
    with_semi_rows,
)
from dabench.orchestrator.grid.plugins import find_plugins
from dabench.orchestrator.grid.resolve import Cell, resolve_cells
from dabench.orchestrator.grid.rows import list_rows
from dabench.orchestrator.grid.stored import store_definition
from dabench.orchestrator.grid.versions import part_versions
from dabench.orchestrator.records.grid import Entry, GridRecord, least_official
from dabench.orchestrator.records.hparams import Hparams
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import Labels, TrialSpec
from dabench.orchestrator.selection import AGREEMENT, LEAVE_ONE_OUT, NEIGHBOURS
from dabench.orchestrator.trial.parts import split
from dabench.orchestrator.trial.sharing import SharedStage, shared_stage
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.pretrained import Pretrained
from dabench.setting import SOURCE_ONLY, Setting

FEWEST_JUDGED = 10  # target images, for a verdict


@dataclass(frozen=True)
class PlannedTrial:
    cell: Cell
    spec: TrialSpec
    entry: Entry
    channels: int  # of the network's input

    @property
    def shared_stage(self) -> SharedStage | None:
        return shared_stage(self.cell.row.method, self.spec, self.channels)


@dataclass(frozen=True)
class Plan:
    grid: Grid
    plugins: tuple[Plugin, ...]  # only those that the grid's methods and backbones come from
    cells: list[Cell]
    trials: list[PlannedTrial]  # of the cells whose data and weights are at hand
    missing: dict[str, str]  # data and weights that are not at hand, and the command for each
    warnings: list[str]
    manifests: dict[tuple[str, str], Manifest | None]  # per suite and domain, if it is at hand
    composite_cells: list[CompositeCell]  # the rows that are made of other rows
    composites: list[PlannedComposite]  # their trials, each after its parents
    own: OwnLabels

    @cached_property
    def record(self) -> GridRecord:
        grid, entries = self.grid, [trial.entry for trial in self.trials]
        entries += [composite.entry for composite in self.composites]
        definition = store_definition(grid, self.plugins)
        stops, labels = grid.search.early_stopping, (self.own.labels, self.own.target_images)
        return GridRecord(grid.name, grid.selection, entries, stops, definition, *labels)

    def to_train(self, results: Mapping[str, Result], retry_failed: bool) -> list[PlannedTrial]:
        """Each unfinished trial once. Long ones go first, so that workers finish together."""

        def wanted(trial: PlannedTrial) -> bool:
            result = results[trial.spec.id]
            given_up = result.status == "failed" and not retry_failed
            return not (given_up or self.record.settled(trial.entry, result))

        # Of entries that share a trial, take the lowest sample: sample 0 is never stopped early.
        left: dict[str, PlannedTrial] = {}
        for trial in sorted(filter(wanted, self.trials), key=lambda trial: trial.entry.sample):
            left.setdefault(trial.spec.id, trial)
        return sorted(left.values(), key=lambda trial: -trial.entry.work)


def plan_grid(grid: Grid, data: DataFolder, fetch: bool = False) -> Plan:
    """With `fetch`, first get the data and weights that are missing."""
    plugins = find_plugins(grid.plugins)
    data.pull_manifests()
    known = list_methods(plugins)
    trained, composite_rows = split_rows(grid, known)
    cells = resolve_cells(trained, known, data.local)
    _check_size(grid, cells)  # first, because matching the rows of a huge grid would take minutes
    cells = with_baselines(grid, cells, method_named(SOURCE_ONLY, known))
    own = read_own_labels(grid, cells, data)
    cells = with_semi_rows(cells, own)
    _check_size(grid, cells)
    made = composite_cells(grid, composite_rows, list_rows(trained, known), cells)
    made += [*semi_composites(made, cells, own.labels)]
    plugins = tuple(plugin for plugin in plugins if _is_used(plugin, cells))
    hashes = {name: plugin.sha256 for plugin in plugins for name in methods_of(plugin)}

    domains = {(c.task.suite, name): c.suite for c in cells for name in c.task.domains}
    starts = {cell: Pretrained(cell.hparams.backbone, cell.hparams.loop.weights) for cell in cells}
    manifests = dict(_manifests(domains, data, fetch))
    fingerprints = {
        weights: weights.fetch(data) if fetch else weights.fingerprint(data)
        for weights in dict.fromkeys(starts.values())
    }
    missing = {
        "/".join(key): prepare_command(domains[key], key[1])
        for key, manifest in manifests.items()
        if not manifest
    } | {str(weights): weights.command for weights, found in fingerprints.items() if not found}

    checked: list[PlannedTrial] = []
    unseen: list[str] = []
    for cell in cells:
        ready = {name: m for name in cell.task.domains if (m := manifests[cell.task.suite, name])}
        if len(ready) == len(cell.task.domains):
            _check_labels(cell, list(ready.values()), own.labels)
            unseen += unseen_class_warnings(cell.suite, cell.task, cell.protocol, [*ready.values()])
            weights = fingerprints[starts[cell]] or "missing"  # no check needs them
            plugin = hashes.get(cell.row.method.name, "")
            checked += _trials(grid, cell, ready, weights, plugin, own.labels)
    if fetch or not data.folder.remote:  # of remote data, a plan has only the manifests
        _check_splits(grid, [trial.spec for trial in checked], data)
    trials = [trial for trial in checked if fingerprints[starts[trial.cell]]]
    absent = [line for found in manifests.values() if found for line in class_warnings([found])]
    overlaps = dict.fromkeys(line for c in cells for line in c.suite.warnings_for(c.task))
    warnings = [*replacement_notes(plugins), *advise(grid, cells), *absent, *overlaps]
    warnings += own.unused
    warnings += dict.fromkeys(unseen)
    warnings += dict.fromkeys(line for start in fingerprints for line in start.warnings())
    defaults = (t for t in trials if t.entry.sample == 0 and not t.entry.is_helper)
    parents = {(t.cell, t.spec.seed): (t.spec, t.entry) for t in defaults}
    planned: list[PlannedTrial | PlannedComposite] = [*trials, *composite_trials(made, parents)]
    planned += [*fold_helpers(planned, own)]
    trials = [one for one in planned if isinstance(one, PlannedTrial)]
    composites = [one for one in planned if isinstance(one, PlannedComposite)]
    at_hand = missing, warnings, manifests
    return Plan(grid, plugins, cells, trials, *at_hand, made, composites, own)


def count_trials(grid: Grid, cell: Cell) -> int:
    own = sum(len(seeds) for _, _, seeds in cell.configurations())
    return own * (1 + len(_left_out_tasks(grid, cell)))


def _manifests(
    domains: Mapping[tuple[str, str], Suite], data: DataFolder, fetch: bool
) -> Iterator[tuple[tuple[str, str], Manifest | None]]:
    for keys in grouped(domains, lambda key: key[0]):
        suite, names = domains[keys[0]], [name for _, name in keys]
        found = data.prepare(suite, names) if fetch else [data.prepared(suite, n) for n in names]
        yield from zip(keys, found, strict=True)


def _is_used(plugin: Plugin, cells: Sequence[Cell]) -> bool:
    backbones = {backbone.name for backbone in backbones_of(plugin)}
    methods = methods_of(plugin)
    return any(c.row.method.name in methods or c.hparams.backbone in backbones for c in cells)


def _check_size(grid: Grid, cells: Sequence[Cell]) -> None:
    # Estimate first, because drawing every sample of a huge grid would take minutes.
    count = sum((cell.draws if cell.searched else 1) * len(cell.seeds) for cell in cells)
    if count <= MOST_TRIALS:
        count = sum(count_trials(grid, cell) for cell in cells)
    if count > MOST_TRIALS:
        raise InputError(f"This grid has {count:,} trials, and the limit is {MOST_TRIALS:,}.")


def _check_labels(cell: Cell, manifests: list[Manifest], own: Labels) -> None:
    *sources, target = manifests
    by_setting = {Setting.SUPERVISED: [target], Setting.SEMI: sources if own else manifests}
    needed = by_setting.get(cell.hparams.setting, sources)
    teaching = {domain.name for domain in cell.suite.domains if domain.labelled}
    for manifest in needed:
        if not (manifest.labelled and manifest.domain in teaching):
            lacking = "none for its training images" if manifest.labelled else "none"
            raise InputError(
                f"{cell.row.method.name} cannot run on {cell.task}: "
                f"it would train on the labels of {manifest.domain}, which has {lacking}."
            )
    if any(source.classes != target.classes for source in sources):
        raise InputError(
            f"The domains of {cell.task} were prepared with different classes. "
            "Prepare them again, from one edition of the data."
        )


def _check_splits(grid: Grid, specs: Sequence[TrialSpec], data: DataFolder) -> None:
    """Refuses data that is too small for its protocol."""
    distinct = {
        (s.task, s.loop.protocol, s.hparams.setting, s.hparams.target_labels): s for s in specs
    }
    for spec in distinct.values():
        images = len(split(spec, data.local).scored)
        if grid.selection in (AGREEMENT, NEIGHBOURS) and images + len(spec.labels) < FEWEST_JUDGED:
            raise InputError(
                f"{spec.task} has only {images} target images, and {grid.selection} needs "
                f"{FEWEST_JUDGED} to compare models. Add images, or train one model with "
                "`dabench grid run -m source_only` and label them with that."
            )


def _left_out_tasks(grid: Grid, cell: Cell) -> list[Task]:
    """For `leave_one_domain_out`: each source in turn is the target of the others."""
    if LEAVE_ONE_OUT not in (grid.selection, *grid.keep):
        return []
    sources = cell.task.sources
    if len(sources) < 2:
        raise InputError(f"{LEAVE_ONE_OUT} needs two or more sources, and {cell.task} has one.")
    if cell.protocol.shifts_classes:  # a left-out source would show which classes the target has
        raise InputError(f"{LEAVE_ONE_OUT} cannot choose under a partial or open-set protocol.")
    if cell.hparams.setting is Setting.SUPERVISED:
        return []
    for _, hparams, _ in cell.configurations():
        if reason := cell.refusal(hparams, len(sources) - 1):
            raise InputError(
                f"{cell.row.method.name} cannot run on {cell.task} under {LEAVE_ONE_OUT}, "
                f"which leaves out one of the {len(sources)} sources: {reason}."
            )
    return [
        parse_task(cell.suite, f"{'+'.join(name for name in sources if name != left)}:{left}")
        for left in sources
    ]


def _trials(
    grid: Grid,
    cell: Cell,
    manifests: Mapping[str, Manifest],
    weights: str,
    plugin: str,
    labels: Labels,
) -> Iterator[PlannedTrial]:
    method, protocol = cell.row.method, cell.protocol
    poses = any(METRICS[name].reads == "poses" for name in cell.suite.metrics)
    setting = cell.hparams.setting
    transductive = setting is Setting.TEST_TIME or (setting.adapts and protocol.scored == "adapted")
    weights_name = Pretrained(cell.hparams.backbone, cell.hparams.loop.weights).label
    names = {name: cell.suite.readable(name) for name in manifests[cell.task.target].classes}

    def plan(
        task: Task, sample: int, hparams: Hparams, versions: tuple[str, ...], seed: int
    ) -> PlannedTrial:
        data = {name: manifests[name].fingerprint for name in task.domains}
        spec = TrialSpec(
            method.name,
            method.version,
            task,
            protocol,
            data,
            hparams,
            seed,
            plugin_sha256=plugin,
            part_versions=versions,
            backbone_definition=find_backbone(hparams.backbone).definition,
            class_names=names if hparams.prompt else None,
            labels=labels if setting is Setting.SEMI and task == cell.task else (),
            copies=() if setting is Setting.SUPERVISED else cell.suite.copies_in(task),
        )
        entry = Entry(
            trial_id=spec.id,
            suite=task.suite,
            task=task.name,
            method=method.name,
            variant=cell.row.variant,
            seed=seed,
            sample=sample,
            hparams=hparams,
            data=least_official(manifests[name].origin for name in task.domains),
            data_fingerprint="+".join(data.values()),
            metrics=cell.suite.metrics_under(protocol),
            transductive=transductive,
            source_validates=method.source_validates,
            weights_name=weights_name,
            work=method.cost * _work(task, hparams),
            row_keys={key: str(value) for key, value in sorted(cell.row.keys.items())},
            swept=cell.row.swept if cell.row.label else (),
            row_label=cell.row.label,
            given=cell.given(cell.samples(seed)[sample]),
            title=vars(method).get("title", method.name),
            recipe=cell.recipe.name or task.suite,
            tuned_on=cell.tuned_on,
            added=cell.row.added,
            trains=method.trains,
        )
        return PlannedTrial(
            cell, spec, entry, common_channels(manifests[name] for name in task.domains)
        )

    left_out = _left_out_tasks(grid, cell)
    for sample, resolved, seeds in cell.configurations():
        hparams = stored_keys(method, resolved | {"weights": weights})
        versions = part_versions(method, hparams, poses)
        for seed in seeds:
            yield (trial := plan(cell.task, sample, hparams, versions, seed))
            for task in left_out:
                helper = plan(task, sample, hparams, versions, seed)
                yield replace(helper, entry=replace(helper.entry, stands_in_for=trial.spec.id))


def _work(task: Task, hparams: Hparams) -> float:
    """A trial's rough cost, to order trials and to tell how much of a grid is left."""
    loop = hparams.loop
    images = loop.steps * loop.batch_size * max(len(task.sources), 1)
    if hparams.frozen:
        return images * 50
    pixels = images * loop.image_size**2
    return pixels * (1 if find_backbone(hparams.backbone).small else 10)
