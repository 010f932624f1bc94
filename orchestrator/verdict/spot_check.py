"""Scores stored predictions on a few target images that the user labels after training."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dabench.datasets.files.archives import is_archive
from dabench.datasets.loading.label_sets import UNKNOWN
from dabench.datasets.registry import find_suite, find_tasks
from dabench.datasets.store.store import Store
from dabench.datasets.user.label_sheet import read_sheet
from dabench.errors import InputError
from dabench.names import choose
from dabench.orchestrator.display.formats import to_csv
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.verdict.candidates import (
    Candidate,
    baseline_of,
    read_candidates,
    shared_rows,
)
from dabench.orchestrator.verdict.panel import Panel, panels
from dabench.orchestrator.verdict.recommendation import marked_winners
from dabench.orchestrator.verdict.sampled_hos import OpenSample
from dabench.orchestrator.verdict.sampling import Sample
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.storage import write_file
from dabench.orchestrator.workspace.workspace import Workspace

UNSCORED = "a model trained on them or on copies of them, or the protocol does not score them."


@dataclass(frozen=True)
class Checked:
    """One model on the labelled images, in percent. The gain is over source-only.

    In an open-set task the gain is in HOS, which needs both known and unknown images.
    """

    trial_id: str
    method: str
    variant: str
    seed: int
    step: int
    recommended: bool
    right: int
    images: int
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    hos: float | None = None
    hos_low: float | None = None
    hos_high: float | None = None
    known_accuracy: float | None = None
    unknown_recall: float | None = None


class SpotCheck:
    def __init__(
        self,
        workspace: Workspace,
        data: DataFolder,
        name: str | None = None,
        task: str | None = None,
        selection: str | None = None,
    ) -> None:
        tables = Tables.load(workspace, name)
        winners = marked_winners(tables, selection)
        data.pull_manifests()
        self.task = _one_task(task, [*dict.fromkeys(w.task for w in winners)], data.local)
        self._candidates = read_candidates(tables, [w for w in winners if w.task == self.task])
        self.classes = self._candidates[0].classes

        spec = workspace.spec(self._candidates[0].winner.trial_id)
        self._open_set = spec.protocol.open_set
        suite, target = spec.task.suite, spec.task.target
        data.pull_domain(suite, target)
        self._folder = _image_folder(find_suite(suite, data.local).added_from)
        self._names = Store(data.local, suite, target, spec.data[target]).names
        if not all(self._names):
            raise InputError(f"The images of {suite}/{target} have no file names to list.")

        on_task = (panel for panel in panels(tables) if panel.task == self.task)
        panel = next(on_task, Panel(tables, self._candidates))
        if not len(rows := np.intersect1d(shared_rows(self._candidates), panel.rows)):
            raise InputError(f"No image of {target} is scored by every trial of this grid.")
        self._design = panel.design(rows, len(self._names))

    def sheet(self, count: int, file: Path | None) -> pd.DataFrame:
        """The table to fill in. It shows no prediction, which would sway the user."""
        if file and file.suffix.lower() != ".csv":
            raise InputError(f"{file} must end in .csv.")
        if file and file.exists():
            raise InputError(
                f"{file} exists, and may hold your labels. Score them with --labels, "
                "or give another name."
            )
        paths = [str(self._folder / name) for name in self._names[self._design.listed[:count]]]
        table = pd.DataFrame({"path": paths, "label": ""})
        if file:
            write_file(file, codecs.BOM_UTF8 + to_csv(table))  # Excel needs the mark to read UTF-8
        return table

    def score(self, file: Path) -> tuple[list[Checked], list[str]]:
        """Each model's score on the images that the file labels, and warnings."""
        labels = read_sheet(file, {name: row for row, name in enumerate(self._names)}, self.classes)
        rows, truth = np.array(list(labels.items())).T
        if not (scored := np.isin(rows, self._design.rows)).any():
            raise InputError(f"No image of {file} can be scored: {UNSCORED}")
        sample, truth = self._design.sample(rows[scored]), truth[scored]
        warnings = [f"{(~scored).sum():,} of the images are left out: {UNSCORED}"] * (
            not all(scored)
        )
        warnings += filter(None, [sample.skipped, *self._warnings(truth)])
        return [self._checked(one, sample, truth) for one in self._candidates], warnings

    def _checked(self, candidate: Candidate, sample: Sample, truth: np.ndarray) -> Checked:
        labels, winner = candidate.labels_of(sample.rows), candidate.winner
        right, baseline = labels == truth, baseline_of(candidate, self._candidates)
        more: dict[str, Any] = {}
        if self._open_set and (known := OpenSample(truth, len(self.classes) - 1)).has_both_kinds:
            more = known.scores(labels)
            more |= known.gain(labels, baseline.labels_of(sample.rows)) if baseline else {}
        elif baseline and not self._open_set:
            every = self._design.rows
            differ = candidate.labels_of(every) != baseline.labels_of(every)
            gain = sample.gain(right, baseline.labels_of(sample.rows) == truth, differ)
            more = dict(zip(("gain", "gain_low", "gain_high"), gain, strict=True))
        return Checked(
            *(winner.trial_id, winner.method, winner.variant, winner.seed, winner.step),
            *(winner.recommended, int(right.sum()), len(right)),
            *sample.accuracy(right),
            **more,
        )

    def _warnings(self, truth: np.ndarray) -> Iterator[str]:
        if unknown := (truth == len(self.classes)).sum():
            yield f"Images labelled {UNKNOWN} count as wrong for every model: {unknown} here."
        if self._open_set and not OpenSample(truth, len(self.classes) - 1).has_both_kinds:
            yield f"HOS needs both known and {UNKNOWN} images. Label more of them."
        for candidate in (c for c in self._candidates if not c.entry.parents):
            baseline = baseline_of(candidate, self._candidates)
            if baseline and candidate.entry.trains and (unlike := candidate.differences(baseline)):
                yield (
                    f"{candidate.name}, seed {candidate.winner.seed}, is not trained like "
                    f"source_only: {', '.join(map(str, unlike))}."
                )


def _one_task(typed: str | None, tasks: list[str], data_dir: Path) -> str:
    """The task may be spelled in any way that `grid run` takes."""
    if typed and typed not in tasks:
        meant = [str(task) for task in find_tasks(typed, data_dir)[1]]
        tasks = [task for task in tasks if task in meant] or [choose(typed, tasks, "task")]
    elif typed:
        return typed
    if len(tasks) > 1:
        raise InputError(f"The grid has several tasks. Choose one with -d: {', '.join(tasks)}.")
    return tasks[0]


def _image_folder(added_from: str) -> Path:
    """What a store's names are relative to: the user's folder or archive, or a table's folder."""
    place = Path(added_from)
    return place.parent if place.is_file() and not is_archive(added_from) else place
