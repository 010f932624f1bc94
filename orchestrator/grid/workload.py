"""How much the trials that are left will train and evaluate. It needs no data."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from dabench.hparams import Role
from dabench.orchestrator.grid.plan import Plan, PlannedTrial, count_trials
from dabench.orchestrator.grid.resolve import Cell
from dabench.orchestrator.records.hparams import Hparams, keys_with
from dabench.orchestrator.trial.probes import MOST_PROBED
from dabench.setting import Setting


@dataclass(frozen=True)
class Workload:
    """Trials with one configuration on one task."""

    cell: Cell
    hparams: Hparams
    trials: float
    counts: Mapping[str, Mapping[str, int]]  # images per domain and split

    @property
    def kind(self) -> tuple[Any, ...]:
        return self.cell.row.method, *map(self.hparams.get, keys_with(Role.COST))

    @property
    def images_per_step(self) -> int:
        setting = self.hparams.setting
        labelled = 1 if setting is Setting.SUPERVISED else len(self.cell.task.sources)
        return self.hparams.loop.batch_size * (labelled + setting.adapts)

    @property
    def evaluations(self) -> int:
        return math.ceil(self.hparams.loop.steps / self.hparams.loop.eval_every)

    @property
    def images_per_evaluation(self) -> float:
        task, protocol = self.cell.task, self.cell.protocol
        train = {
            domain: self.counts[domain].get("train", 0) * protocol.shares.get(domain, 1)
            for domain in task.domains
        }
        target = train[task.target]
        if protocol.scored != "adapted":
            test = self.counts[task.target].get("test", 0)
            scored = test if protocol.scored == "test" else target * (1 - protocol.adapted)
            target = scored + min(target * protocol.adapted, MOST_PROBED)
        return target + protocol.validation * sum(train[source] for source in task.sources)


def workloads(plan: Plan, left: Iterable[PlannedTrial]) -> list[Workload]:
    """Those of the trials in `left`, and of every cell whose data or weights are missing."""

    @cache
    def counts(cell: Cell) -> Mapping[str, Mapping[Any, int]]:
        return {
            name: (plan.manifests[cell.task.suite, name] or cell.suite.domain(name)).counts
            for name in cell.task.domains
        }

    found = [Workload(trial.cell, trial.spec.hparams, 1, counts(trial.cell)) for trial in left]
    planned = {trial.cell for trial in plan.trials}
    for cell in (cell for cell in plan.cells if cell not in planned):
        configurations = cell.configurations()
        # Above 1 where `leave_one_domain_out` adds helper trials.
        copies = count_trials(plan.grid, cell) / sum(len(seeds) for _, _, seeds in configurations)
        found += [
            Workload(cell, hparams, copies * len(seeds), counts(cell))
            for _, hparams, seeds in configurations
        ]
    return found
