"""Expands a grid into trials. Whatever is wrong with a grid is found here, before any training."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dabench.datasets.prepare import prepare_command
from dabench.datasets.registry import find_tasks
from dabench.datasets.store import Manifest, read_manifest
from dabench.datasets.suite import Suite, Task
from dabench.errors import InputError
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.registry import Plugin, list_methods
from dabench.orchestrator.grid.definition import MOST_TRIALS, Grid
from dabench.orchestrator.grid.resolve import Row, resolve_hparams, resolve_rows
from dabench.orchestrator.trial.parts import split
from dabench.orchestrator.trial.spec import TrialSpec
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.pretrained import Pretrained
from dabench.orchestrator.workspace.records import Entry, GridRecord, Result, least_official


@dataclass(frozen=True, eq=False)
class Cell:
    """One row on one task: a trial a seed."""

    row: Row
    suite: Suite
    task: Task
    hparams: Mapping[str, Any]

    @property
    def pretrained(self) -> Pretrained:
        return Pretrained(self.hparams["backbone"], self.hparams["weights"])

    @property
    def work(self) -> float:
        """A trial's rough cost, to order trials and to tell how much of a grid is left."""
        h = self.hparams
        pixels = h["steps"] * h["batch_size"] * len(self.task.sources) * h["image_size"] ** 2
        return pixels * self.row.method.cost * (1 if find_backbone(h["backbone"]).small else 10)


@dataclass(frozen=True)
class PlannedTrial:
    cell: Cell
    spec: TrialSpec
    entry: Entry


@dataclass(frozen=True)
class Plan:
    grid: Grid
    plugins: tuple[Plugin, ...]
    cells: list[Cell]
    trials: list[PlannedTrial]  # of the cells whose data and weights are at hand
    missing: dict[str, str]  # what is not, and the command that gets it

    @cached_property
    def record(self) -> GridRecord:
        return GridRecord(self.grid.name, self.grid.selection, [t.entry for t in self.trials])

    def to_train(self, results: Mapping[str, Result], retry_failed: bool) -> list[PlannedTrial]:
        """Each unfinished trial once. Long ones go first, so that none starts last and alone."""
        settled = {"done", "diverged"} if retry_failed else {"done", "diverged", "failed"}
        left = {t.spec.id: t for t in self.trials if results[t.spec.id].status not in settled}
        return sorted(left.values(), key=lambda trial: -trial.entry.work)

    @property
    def warnings(self) -> list[str]:
        """A gain means something only over source-only on the same backbone."""
        baselines = {
            (cell.task, cell.hparams["backbone"])
            for cell in self.cells
            if cell.row.method.name == "source_only"
        }
        alone: dict[str, dict[str, None]] = {}
        for cell in self.cells:
            if (cell.task, cell.hparams["backbone"]) not in baselines:
                alone.setdefault(cell.hparams["backbone"], {})[cell.row.method.name] = None
        return [
            f"No source-only row shares the {backbone} backbone of {', '.join(methods)}. "
            f"Add the variant: -m 'source_only: {{backbone: {backbone}}}'"
            for backbone, methods in alone.items()
        ]


def plan_grid(grid: Grid, data: DataFolder, fetch: bool = False) -> Plan:
    """With `fetch`, first get the data and weights that are missing."""
    plugins = tuple(_read_plugin(path) for path in grid.plugins)
    rows = resolve_rows(grid, list_methods(plugins))
    data.pull_manifests()
    found = [find_tasks(text, data.local) for text in grid.datasets]
    suites = {task: suite for suite, tasks in found for task in tasks}
    if (count := len(rows) * len(suites) * len(grid.seeds)) > MOST_TRIALS:
        raise InputError(f"This grid has {count:,} trials, and the limit is {MOST_TRIALS:,}.")
    cells = [
        Cell(row, suite, task, resolve_hparams(row, suite, task))
        for task, suite in suites.items()
        for row in rows
    ]

    domains = {(t.suite, name): suite for t, suite in suites.items() for name in t.domains}
    manifests = {
        key: data.prepare(suite, key[1]) if fetch else read_manifest(data.local, *key)
        for key, suite in domains.items()
    }
    fingerprints = {
        weights: weights.fetch(data) if fetch else weights.fingerprint(data)
        for weights in dict.fromkeys(cell.pretrained for cell in cells)
    }
    missing = {
        "/".join(key): prepare_command(domains[key], key[1])
        for key, manifest in manifests.items()
        if not manifest
    } | {str(weights): weights.command for weights, found in fingerprints.items() if not found}

    trials = []
    for cell in cells:
        ready = [m for name in cell.task.domains if (m := manifests[cell.task.suite, name])]
        if len(ready) == len(cell.task.domains) and (weights := fingerprints[cell.pretrained]):
            _check_labels(cell, ready)
            trials += _trials(cell, grid, ready, weights, plugins)
            if fetch:
                split(trials[-1].spec, data.local)  # refuses data too small for the protocol
    return Plan(grid, plugins, cells, trials, missing)


def _read_plugin(path: Path) -> Plugin:
    if not path.is_file():
        raise InputError(f"There is no plugin file {path}.")
    return Plugin(path.name, path.read_bytes())


def _check_labels(cell: Cell, manifests: list[Manifest]) -> None:
    *sources, target = manifests
    for manifest in [target] if cell.hparams["setting"] == "supervised" else sources:
        if not manifest.labelled:
            raise InputError(
                f"{cell.row.method.name} cannot run on {cell.task}: "
                f"it would train on the labels of {manifest.domain}, which has none."
            )
    if any(source.classes != target.classes for source in sources):
        raise InputError(
            f"The domains of {cell.task} were prepared with different classes. "
            "Prepare them again, from one edition of the data."
        )


def _trials(
    cell: Cell, grid: Grid, manifests: list[Manifest], weights: str, plugins: tuple[Plugin, ...]
) -> list[PlannedTrial]:
    method, task = cell.row.method, cell.task
    hparams = {**cell.hparams, "weights": weights}
    protocol = cell.suite.protocols[hparams["protocol"]]
    data = {manifest.domain: manifest.fingerprint for manifest in manifests}
    plugin = next((p.sha256 for p in plugins if method.name in p.methods()), "")
    specs = [
        TrialSpec(
            method.name, method.version, task, protocol, data, hparams, seed, plugin_sha256=plugin
        )
        for seed in grid.seeds
    ]
    return [
        PlannedTrial(
            cell,
            spec,
            Entry(
                trial_id=spec.id,
                suite=task.suite,
                task=task.name,
                method=method.name,
                variant=cell.row.variant,
                seed=spec.seed,
                sample=0,
                hparams=hparams,
                data=least_official(manifest.origin for manifest in manifests),
                data_fingerprint="+".join(data.values()),
                metrics=cell.suite.metrics,
                transductive=hparams["setting"] == "da" and protocol.scored == "adapted",
                source_validates=method.source_validates,
                work=cell.work,
            ),
        )
        for spec in specs
    ]
