"""All that the report shows of one method on one task."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.report.charts import Chart, Line, heat_map, strip
from dabench.orchestrator.report.features import (
    OVERVIEW,
    Distance,
    Stored,
    for_the_page,
    mean_distance,
    overview,
)

MOST_CLASSES_IN_FIGURES = 12  # a larger confusion matrix is drawn as a picture
CONFUSIONS_LISTED = 8
MONITOR = "monitor/"
PICTURES = {  # the captions of built-in methods' pictures, after "source:" or "target:"
    "input": "the images",
    "full": "rebuilt from both codes; it should look like the input",
    "shared only": "rebuilt from the code that the classifier reads; both domains should agree",
    "private only": "rebuilt from the domain's own code; it should show style, and no class",
    "drawn": "made by this domain's generator; both domains use the same noise",
}


@dataclass(frozen=True)
class ShownTrial:
    entry: Entry
    result: Result
    step: int | None  # the step that the rule chose


@dataclass(frozen=True)
class ConfusionMatrix:
    classes: list[str]
    shares: np.ndarray  # each row sums to 1, over the images of one true class

    @property
    def picture(self) -> str | None:
        return heat_map(self.shares) if len(self.classes) > MOST_CLASSES_IN_FIGURES else None

    @property
    def commonest(self) -> list[tuple[str, str, float]]:
        errors = self.shares * (1 - np.eye(len(self.classes)))
        worst = np.argsort(-errors, axis=None, kind="stable")[:CONFUSIONS_LISTED]
        return [
            (self.classes[true], self.classes[taken], errors[true, taken])
            for true, taken in zip(*np.unravel_index(worst, errors.shape), strict=True)
            if errors[true, taken]
        ]


@dataclass(frozen=True)
class FeatureMap:
    caption: str
    trial_id: str  # the trial that is drawn
    distance: Distance  # over all seeds


class Features:
    """Reads the trials' features. A baseline is in many close-ups, so each result is cached."""

    def __init__(self, tables: Tables) -> None:
        self._read, self._found = tables.predictions.tensors, dict[str, Stored]()

    def points(self, trial_id: str) -> dict[str, Any] | None:
        return for_the_page(self._overview(trial_id, with_map=True))

    def map(self, caption: str, trial_id: str, row: Standing) -> FeatureMap | None:
        if not self.points(trial_id):
            return None
        seeds = (self._overview(t, with_map=False) for t in {trial_id, *row.score.trial_ids})
        distances = sorted(Distance(*found["distance"].tolist()) for found in seeds if found)
        return FeatureMap(caption, trial_id, mean_distance(distances))

    def _overview(self, trial_id: str, with_map: bool) -> Stored:
        found = self._found.get(trial_id)
        if found is None or (with_map and "points" not in found):
            features = self._read(trial_id, "features")
            found = overview(features, with_map) if features else self._read(trial_id, OVERVIEW)
            self._found[trial_id] = found
        return found


@dataclass(frozen=True)
class CloseUp:
    standing: Standing
    tables: Tables
    features: Features

    @cached_property
    def trials(self) -> list[ShownTrial]:
        """Each seed's chosen trial, then every trial that did not finish or has no choice."""
        chosen = self.standing.score.chosen
        steps, results = dict(chosen.values()), self.tables.results
        trials = [
            ShownTrial(entry, results[entry.trial_id], steps.get(entry.trial_id))
            for entry in {entry.trial_id: entry for entry in self.standing.entries}.values()
            if entry.trial_id in steps
            or results[entry.trial_id].status != "done"
            or (entry.seed not in chosen and entry.sample == 0)
        ]
        return sorted(trials, key=lambda trial: (trial.step is None, trial.entry.seed))

    @property
    def example(self) -> ShownTrial:
        """The trial whose losses, features and pictures are shown."""
        return self.trials[0]

    @property
    def curves(self) -> Chart | None:
        return Chart.of(line for trial in self._drawn for line in self._lines(trial))

    @property
    def losses(self) -> Chart | None:
        history = self.example.result.history
        names = dict.fromkeys(name for evaluation in history for name in evaluation.losses)
        return Chart.of(
            Line(
                name.removeprefix("loss/"),
                [(e.step, e.losses[name]) for e in history if name in e.losses],
            )
            for name in names
            if not name.startswith(MONITOR)
        )

    @property
    def monitors(self) -> dict[str, float]:
        """What the method logs beside its losses, at the last step."""
        return {
            name.removeprefix(MONITOR): value
            for evaluation in self.example.result.history[-1:]
            for name, value in evaluation.losses.items()
            if name.startswith(MONITOR)
        }

    @property
    def confusion(self) -> ConfusionMatrix | None:
        predictions = self.tables.predictions
        counts = predictions.confusion(self.standing)
        if not counts.any():
            return None
        shares = counts / counts.sum(1, keepdims=True).clip(min=1)
        return ConfusionMatrix(predictions.classes(self.standing), shares)

    @property
    def pictures(self) -> list[tuple[str, str, str]]:
        """Each picture's caption, what that means, and the picture."""
        stored = self.tables.predictions.tensors(self.example.entry.trial_id, "pictures")
        names = sorted(stored, key=lambda name: int(name.partition(" ")[0]))
        captions = {name: name.partition(" ")[2] for name in names}
        return [
            (caption, PICTURES.get(caption.rpartition(": ")[2], ""), strip(stored[name]))
            for name, caption in captions.items()
        ]

    @cached_property
    def maps(self) -> list[FeatureMap]:
        """The features of this row, after those of its baseline if it has one."""
        own, baseline = self.standing, self.standing.baseline
        seed, trial_id = self.example.entry.seed, self.example.entry.trial_id
        shown = [(own.name, trial_id, own)]
        if baseline and seed in baseline.score.chosen:
            before = f"Before: {baseline.name}", baseline.score.chosen[seed][0], baseline
            shown = [before, (f"After: {own.name}", trial_id, own)]
        return [found for one in shown if (found := self.features.map(*one))]

    @property
    def settings(self) -> dict[str, Any]:
        """The chosen trials' hyperparameters, with several values where a search varied one."""
        return {
            name: ", ".join(dict.fromkeys(str(t.entry.hparams.get(name)) for t in self._drawn))
            for name in sorted(self.example.entry.hparams)
        }

    @property
    def _drawn(self) -> list[ShownTrial]:
        return [trial for trial in self.trials if trial.step is not None] or [self.example]

    def _lines(self, trial: ShownTrial) -> Iterator[Line]:
        metric, history = self.standing.score.metric, trial.result.history
        name = f"seed {trial.entry.seed}"
        scores = [(e.step, e.target.get(metric, math.nan)) for e in history]
        choosable = [point for point, e in zip(scores, history, strict=True) if e.competes]
        if len(choosable) < len(scores):
            yield Line(name, scores, style="faint")
        yield Line(name, choosable, trial.step)
        if metric == "accuracy":
            yield Line(name, [(e.step, e.source_val) for e in history], style="dashed")
