"""How well label-free rules choose among the models of the grid `adapt`. See docs/selection.md.

    python -m benchmarks.rules office31 --out rule-runs

Each task runs with a balanced, a skewed and a partial target. These are subsets of the prepared
target's rows, so all three share its frozen features.
"""

import argparse
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from dabench import __version__
from dabench.datasets.loading import splits
from dabench.datasets.registry import find_tasks
from dabench.datasets.store.store import Store
from dabench.datasets.suite import Protocol, Task
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.execution.worker import run_job
from dabench.orchestrator.grid.definition import Grid, load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.recommendation import recommend
from dabench.orchestrator.model.winners import find_winners
from dabench.orchestrator.selection import NEIGHBOURS
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from dabench.seeds import derive_seed

COMPARED = "source_val", "entropy", "info_max", "snd", "bnm", "class_ami"
# The share of its images that a class keeps, by the class's place from 0 to 1 in a random order.
KINDS = {
    "balanced": lambda place: 1.0,
    "skewed": lambda place: 0.05**place,
    "partial": lambda place: float(place < 1 / 3),
}


@dataclass(frozen=True)
class Target:
    task: Task
    kind: str
    per_class: int | None  # the most images of a class, before `kind` thins them

    @property
    def name(self) -> str:
        return f"{self.task.suite}-{self.task.name}-{self.kind}-{self.per_class or 'all'}"

    def thin(self, part: splits.Part) -> splits.Part:
        random = np.random.RandomState(derive_seed(0, "classes", self.task.name))
        classes = random.permutation(len(part.store.manifest.classes))
        kept = []
        for label, place in zip(classes, np.linspace(0, 1, len(classes)), strict=True):
            rows = part.rows[part.store.labels[part.rows] == label][: self.per_class]
            kept.append(rows[: math.ceil(KINDS[self.kind](place) * len(rows))])
        return splits.Part(part.store, np.sort(np.concatenate(kept)))

    @contextmanager
    def thinned(self) -> Iterator[None]:
        """No trial's id knows of this, so each target needs a workspace of its own."""
        whole = splits._training_images

        def images(store: Store, protocol: Protocol, seed: int) -> splits.Part:
            part = whole(store, protocol, seed)
            return self.thin(part) if store.manifest.domain == self.task.target else part

        with patch.object(splits, "_training_images", images):
            yield


def train(grid: Grid, target: Target, out: Path, data_dir: Path) -> Tables:
    """With the product's own worker. Trials that are already in `out` do not run again."""
    workspace, plan = Workspace(out / target.name), plan_grid(grid, DataFolder(data_dir), True)
    workspace.create()
    workspace.save_grid(plan.record)
    with target.thinned():
        for trial in plan.to_train(workspace.results(plan.record.trials), retry_failed=True):
            places = str(workspace), str(data_dir)
            run_job(Job(trial.spec, *places, keep=grid.keep, version=__version__))
    return Tables.load(workspace)


def measure(tables: Tables) -> dict[str, object]:
    """The accuracy of each rule's model. `best` is that of the best step of any method."""
    [verdict] = recommend(tables)
    [chosen] = (winner for winner in find_winners(tables) if winner.trial_id == verdict.trial_id)
    [source_only] = (w for w in find_winners(tables, "source_val") if w.method == "source_only")
    return {
        "model": verdict.model,
        "rare classes": len(verdict.rare_classes),
        "best": max(winner.accuracy for winner in find_winners(tables, "oracle")),
        "source_only": source_only.accuracy,
        NEIGHBOURS: chosen.accuracy,
    } | {
        rule: max(find_winners(tables, rule), key=lambda winner: winner.rule_score).accuracy
        for rule in COMPARED
    }


def summarise(cases: pd.DataFrame) -> pd.DataFrame:
    """Points short of the best, by kind of target, and the largest loss against source-only."""
    accuracies = cases[[NEIGHBOURS, *COMPARED, "source_only"]]
    short = accuracies.rsub(cases.best, axis=0)
    by_kind = short.groupby(cases.kind, sort=False).mean().T
    losses = accuracies.rsub(cases.source_only, axis=0)
    return by_kind.assign(mean=short.mean(), worst=short.max(), under_source_only=losses.max())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rules", description=__doc__)
    parser.add_argument("datasets", nargs="+", help="suites or tasks")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the workspaces")
    parser.add_argument("--per-class", type=int, help="the most target images per class")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE", help="as in `grid run`")
    default = os.environ.get("DABENCH_DATA", DEFAULT_DATA_DIR)
    parser.add_argument("--data-dir", type=Path, default=default)
    options = parser.parse_args()

    rows = []
    for task in (t for name in options.datasets for t in find_tasks(name, options.data_dir)[1]):
        grid = load_grid("adapt", datasets=[str(task)], assignments=options.set)
        for kind in KINDS:
            target = Target(task, kind, options.per_class)
            tables = train(grid, target, options.out, options.data_dir)
            rows.append({"task": task.name, "kind": kind} | measure(tables))
    cases = pd.DataFrame(rows)
    print(cases.round(1).to_string(index=False), summarise(cases).round(1).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
