"""All that the report shows of a task's verdict."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dabench.datasets.loading.label_sets import UNKNOWN
from dabench.datasets.store.store import Store
from dabench.errors import InputError
from dabench.orchestrator.leaderboard.agreement import MOST_IMAGES
from dabench.orchestrator.report.charts import thumbnail
from dabench.orchestrator.verdict.calibration import confidences
from dabench.orchestrator.verdict.panel import Panel
from dabench.orchestrator.verdict.recommendation import Recommendation, verdict_of
from dabench.orchestrator.workspace.data_folder import DataFolder

PICTURES = 12  # of each kind
CONFUSIONS = 8


@dataclass(frozen=True)
class ShownVerdict:
    panel: Panel
    data: DataFolder | None  # it has the pictures

    @cached_property
    def verdict(self) -> Recommendation:
        return verdict_of(self.panel)

    @property
    def shares(self) -> list[tuple[str, float, float, float]]:
        """Each class's share of the target, with its interval. The largest comes first."""
        panel = self.panel
        if not (sample := panel.sample):
            return []
        predicted = panel.chosen.labels_of(sample.design.rows)
        found = [
            (self._names[label], *sample.share(panel.truth == label, predicted == label))
            for label in np.union1d(predicted, panel.truth)
        ]
        return sorted(found, key=lambda share: -share[1])

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        counts = Counter((true, taken) for _, true, taken in self._mistakes)
        return [(*pair, count) for pair, count in counts.most_common(CONFUSIONS)]

    @property
    def mistakes(self) -> list[tuple[str, str]]:
        """A picture and its caption."""
        shown = self._mistakes[:PICTURES]
        return self._pictures({row: f"{true}, taken for {taken}" for row, true, taken in shown})

    @property
    def least_certain(self) -> list[tuple[str, str]]:
        panel, chosen = self.panel, self.panel.chosen
        if not (temperature := panel.temperature(chosen)):
            return []
        rows = np.setdiff1d(panel.rows[:MOST_IMAGES], panel.sample.rows if panel.sample else [])
        sure = confidences(chosen.probabilities_of(rows), temperature)
        at = np.argsort(sure)[:PICTURES]
        labelled = zip(rows[at], chosen.labels_of(rows[at]), sure[at], strict=True)
        return self._pictures({r: f"{self._names[label]}? {p:.0%}" for r, label, p in labelled})

    @cached_property
    def _names(self) -> list[str]:
        return [*self.panel.chosen.classes, UNKNOWN]

    @cached_property
    def _mistakes(self) -> list[tuple[int, str, str]]:
        """Each one's row, its class, and the class that it was taken for."""
        panel, names = self.panel, self._names
        if not (sample := panel.sample):
            return []
        each = zip(sample.rows, panel.truth, panel.chosen.labels_of(sample.rows), strict=True)
        return [(row, names[true], names[taken]) for row, true, taken in each if true != taken]

    def _pictures(self, captions: dict[int, str]) -> list[tuple[str, str]]:
        """There are none if the target is no longer prepared as it was."""
        workspace = self.panel.tables.workspace
        if not (captions and self.data and workspace):
            return []
        spec = workspace.spec(self.verdict.trial_id)
        suite, target = spec.task.suite, spec.task.target
        with suppress(InputError):
            self.data.pull_domain(suite, target)
            store = Store(self.data.local, suite, target, spec.data[target])
            pictures = map(thumbnail, store.pixels(np.array([*captions])))
            return [*zip(pictures, captions.values(), strict=True)]
        return []
