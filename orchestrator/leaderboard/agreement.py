"""The rule `agreement`: a trial's score is the share of images on which it follows the vote.

The vote is the best class of the trusted rows' mean probabilities (Hu et al., "Towards Reliable
Model Selection for Unsupervised Domain Adaptation", NeurIPS 2024). So it can compare backbones.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from dabench.grouping import grouped
from dabench.orchestrator.leaderboard.predictions import Predictions
from dabench.orchestrator.leaderboard.trust import objections
from dabench.orchestrator.records.grid import Entry, GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.selection import AGREEMENT
from dabench.setting import Setting

MOST_IMAGES = 5000  # a domain's rows are in a random order, so its first ones are a fair sample
LEAST_WEIGHT = 0.3


class Vote:
    def __init__(
        self, grid: GridRecord, results: Mapping[str, Result], predictions: Predictions
    ) -> None:
        self._results, self._predictions = results, predictions
        stored = (
            entry
            for entry in grid.entries
            if "probabilities" in results[entry.trial_id].files
            if not entry.is_helper and entry.hparams.setting is not Setting.SUPERVISED
        )
        self._tasks = grouped(stored, lambda e: (e.suite, e.task, e.hparams.loop.protocol))

    @cached_property
    def objections(self) -> dict[str, str]:
        """Why a trial is not trusted, or "". A trial that stored no probabilities is missing."""
        each = (objections(task, self._results, self._predictions) for task in self._tasks)
        return {trial_id: cause for found in each for trial_id, cause in found.items()}

    @cached_property
    def results(self) -> dict[str, Result]:
        """Rows that train on target labels vote apart, so that those labels reach no other row."""
        scored = dict(self._results)
        pools = (
            p for task in self._tasks for p in grouped(task, lambda e: e.hparams.target_labels)
        )
        for pool in pools:
            for trial_id, score in self._scores(pool).items():
                *earlier, last = (result := scored[trial_id]).history
                last = replace(last, label_free={**last.label_free, AGREEMENT: float(score)})
                names = [*result.label_free_scores, AGREEMENT]
                scored[trial_id] = replace(
                    result, history=[*earlier, last], label_free_scores=names
                )
        return scored

    def _scores(self, entries: Sequence[Entry]) -> dict[str, float]:
        pool = [*{entry.trial_id: entry for entry in entries}.values()]
        read = self._predictions
        each = (read.tensors(entry.trial_id, "probabilities")["rows"] for entry in pool)
        if not len(rows := reduce(np.intersect1d, each)[:MOST_IMAGES]):
            return {}
        trusted = [entry for entry in pool if not self.objections[entry.trial_id]]
        voters = grouped(trusted or pool, lambda entry: (entry.method, entry.variant))
        weights = ((e, self._weight(e) / len(row)) for row in voters for e in row)
        voted = np.argmax(sum(weight * read.probabilities(e, rows) for e, weight in weights), 1)
        return {e.trial_id: (read.probabilities(e, rows).argmax(1) == voted).mean() for e in pool}

    def _weight(self, entry: Entry) -> float:
        """A row has one vote, unless it never trained on the source.

        Then its accuracy there also foretells that on the target, and it weighs by the log odds.
        """
        accuracy = self._results[entry.trial_id].history[-1].source_val
        if entry.trains or math.isnan(accuracy):
            return 1
        return max(math.log((accuracy + 1) / (101 - accuracy)), LEAST_WEIGHT)
