"""Scores stored predictions on a few target images that the user labels after training."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dabench.datasets.files.archives import is_archive
from dabench.datasets.loading.label_sets import UNKNOWN
from dabench.datasets.registry import find_suite
from dabench.datasets.store.store import Store
from dabench.errors import InputError
from dabench.names import choose
from dabench.orchestrator.leaderboard.proportions import accuracy_interval, paired_interval
from dabench.orchestrator.leaderboard.sampled_hos import Sample
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.candidates import (
    Candidate,
    baseline_of,
    read_candidates,
    shared_rows,
)
from dabench.orchestrator.model.label_sheet import blank_sheet, read_sheet
from dabench.orchestrator.model.winners import find_winners
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from dabench.seeds import derive_seed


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
    """One task's target images in a fixed random order. Any start of it is a fair sample.

    The order depends on no prediction. Picking the images that models doubt, or disagree on,
    would bias the accuracy.
    """

    def __init__(
        self,
        workspace: Workspace,
        data: DataFolder,
        name: str | None = None,
        task: str | None = None,
        selection: str | None = None,
    ) -> None:
        tables = Tables.load(workspace, name)
        winners = find_winners(tables, selection)
        self.task = _one_task(task, list(dict.fromkeys(winner.task for winner in winners)))
        self._candidates = read_candidates(tables, [w for w in winners if w.task == self.task])
        self.classes = list(tables.results[self._candidates[0].winner.trial_id].classes)

        spec = workspace.spec(self._candidates[0].winner.trial_id)
        self._open_set = spec.protocol.open_set
        suite, target = spec.task.suite, spec.task.target
        data.pull_manifests()
        data.pull_domain(suite, target)
        self._folder = _image_folder(find_suite(suite, data.local).added_from)
        store = Store(data.local, suite, target, spec.data[target])
        if not all(store.names):
            raise InputError(f"The images of {suite}/{target} have no file names to list.")
        self._names = store.names

        random = np.random.RandomState(derive_seed(0, "spot check", target))
        order = random.permutation(len(store))
        self._order = order[np.isin(order, shared_rows(self._candidates))]
        if not len(self._order):
            raise InputError(f"No image of {target} is scored by every trial of this grid.")

    def sheet(self, count: int) -> tuple[bytes, int]:
        """The CSV file to fill in, and how many images it lists."""
        paths = [str(self._folder / name) for name in self._names[self._order[:count]]]
        return blank_sheet(paths), len(paths)

    def score(self, file: Path) -> tuple[list[Checked], list[str]]:
        """Each model's score on the images that the file labels, and warnings."""
        labels = read_sheet(file, {self._names[row]: row for row in self._order}, self.classes)
        rows, truth = np.array(list(labels.items())).T
        right = {candidate: candidate.labels_of(rows) == truth for candidate in self._candidates}
        checked = [self._checked(candidate, right) for candidate in self._candidates]
        warnings = list(self._warnings(rows, truth))
        if self._open_set:
            sample = Sample(truth, len(self.classes) - 1)
            checked = [
                self._in_hos(*pair, rows, sample)
                for pair in zip(checked, self._candidates, strict=True)
            ]
            if not sample.has_both_kinds:
                warnings.append(f"HOS needs both known and {UNKNOWN} images. Label more of them.")
        return checked, warnings

    def _in_hos(
        self, checked: Checked, candidate: Candidate, rows: np.ndarray, sample: Sample
    ) -> Checked:
        found: dict[str, Any] = dict.fromkeys(("gain", "gain_low", "gain_high"))
        if sample.has_both_kinds:
            found |= sample.scores(labels := candidate.labels_of(rows))
            if baseline := baseline_of(candidate, self._candidates):
                found |= sample.gain(labels, baseline.labels_of(rows))
        return replace(checked, **found)

    def _checked(self, candidate: Candidate, right: Mapping[Candidate, np.ndarray]) -> Checked:
        own, winner = right[candidate], candidate.winner
        gain: tuple[float, ...] = ()
        if baseline := baseline_of(candidate, self._candidates):
            points = 100 * int(own.sum() - right[baseline].sum()) / len(own)
            gain = points, *paired_interval(own, right[baseline])
        return Checked(
            *(winner.trial_id, winner.method, winner.variant, winner.seed, winner.step),
            *(winner.recommended, int(own.sum()), len(own), 100 * int(own.sum()) / len(own)),
            *accuracy_interval(own),
            *gain,
        )

    def _warnings(self, rows: np.ndarray, truth: np.ndarray) -> Iterator[str]:
        positions = np.flatnonzero(np.isin(self._order, rows))
        if skipped := positions[-1] + 1 - len(rows):
            yield (
                f"The labels skip {skipped} of the first {positions[-1] + 1} images that dabench "
                "picks, so they may not be a random sample. If the skipped images are the hard "
                "ones, these accuracies are too high."
            )
        if unknown := (truth == len(self.classes)).sum():
            yield f"Images labelled {UNKNOWN} count as wrong for every model: {unknown} here."
        for candidate in self._candidates:
            baseline = baseline_of(candidate, self._candidates)
            if baseline and (unlike := candidate.differences(baseline)):
                yield (
                    f"{candidate.winner.name}, seed {candidate.winner.seed}, is not trained like "
                    f"source_only: {', '.join(map(str, unlike))}."
                )


def _one_task(typed: str | None, tasks: list[str]) -> str:
    if typed:
        return choose(typed, tasks, "task")
    if len(tasks) > 1:
        raise InputError(f"The grid has several tasks. Choose one with -d: {', '.join(tasks)}.")
    return tasks[0]


def _image_folder(added_from: str) -> Path:
    """What a store's names are relative to: the user's folder or archive, or a table's folder."""
    place = Path(added_from)
    return place.parent if place.is_file() and not is_archive(added_from) else place
