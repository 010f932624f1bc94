"""All the candidates of one task, and the choice among them: by their vote, or by labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dabench.grouping import grouped
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.selection import AGREEMENT
from dabench.orchestrator.verdict.calibration import fit_temperature
from dabench.orchestrator.verdict.candidates import (
    Candidate,
    baseline_of,
    read_candidates,
    shared_rows,
)
from dabench.orchestrator.verdict.reliability import doubt
from dabench.orchestrator.verdict.sampling import Design, Sample, shuffled
from dabench.orchestrator.verdict.winners import find_winners

VOTE_IN_LABELS = 50  # the vote weighs as much as this many labels, so that a few cannot mislead
FOLDS = 10  # of the labels, to score the choice on others than those that made it


@dataclass(frozen=True, eq=False)
class Panel:
    tables: Tables
    candidates: Sequence[Candidate]

    @property
    def task(self) -> str:
        return self.candidates[0].winner.task

    @property
    def open_set(self) -> bool:
        return self.candidates[0].entry.is_open_set

    @cached_property
    def voted(self) -> Candidate:
        """The choice without the user's labels. A tie goes to source-only.

        In an open set, learning `unknown` mostly beats a threshold, but now and then it collapses.
        So such a model is taken only if it is reliable.
        """
        ranked = sorted(
            (c for c in self.candidates if not c.entry.hparams.target_labels),
            key=lambda c: (bool(c.objection), -(c.agreement or 0), not c.entry.is_source_only),
        ) or [*self.candidates]
        thresholded = [c for c in ranked if c.entry.hparams.loop.unknown_below and not c.objection]
        first = next((c for c in ranked if not c.entry.hparams.loop.unknown_below), ranked[0])
        return thresholded[0] if thresholded and doubt(first, self.candidates) else first

    @cached_property
    def chosen(self) -> Candidate:
        return self._by_labels(np.ones(len(self.truth), bool)) if self.sample else self.voted

    @cached_property
    def rows(self) -> np.ndarray:
        return shared_rows(self.candidates)

    def design(self, rows: np.ndarray, images: int) -> Design:
        """For these rows of a domain of so many images. Its strata depend on no label."""
        free = [c for c in self.candidates if not c.entry.hparams.target_labels]
        target, voted = self.task.rpartition(":")[2], self.voted
        order = shuffled(rows, images, target)
        others = [c for c in free if c.entry.trial_id != voted.entry.trial_id]
        rival = baseline_of(voted, free) or max(
            others, key=lambda c: c.agreement or 0, default=voted
        )
        differ = voted.labels_of(order) != rival.labels_of(order)
        return Design.of(order, differ & (not self.open_set))

    @cached_property
    def sample(self) -> Sample | None:
        """The images that the user labelled for this grid."""
        grid = self.tables.grid
        rows = np.intersect1d([row for row, _ in grid.labels], self.rows).astype(int)
        return self.design(self.rows, grid.target_images).sample(rows) if len(rows) > 1 else None

    @cached_property
    def truth(self) -> np.ndarray:
        """A class that the task lacks is `unknown` in an open set, and otherwise no answer."""
        assert self.sample
        classes, given = self.candidates[0].classes, dict(self.tables.grid.labels)
        other = len(classes) - self.open_set
        names = (given[row] for row in self.sample.rows)
        return np.array([classes.index(name) if name in classes else other for name in names])

    def right(self, candidate: Candidate) -> np.ndarray:
        assert self.sample
        return candidate.labels_of(self.sample.rows) == self.truth

    def right_after_choosing(self) -> np.ndarray:
        """Per label: whether the model that the other folds' labels choose has it right."""
        folds = np.arange(len(self.truth)) % FOLDS
        right = np.zeros(len(folds), bool)
        for fold in np.unique(folds):
            right[folds == fold] = self.right(self._by_labels(folds != fold))[folds == fold]
        return right

    def temperature(self, candidate: Candidate) -> float | None:
        if not self.sample or not candidate.stored_probabilities:
            return None
        probabilities = candidate.probabilities_of(self.sample.rows)
        return fit_temperature(probabilities, self.right(candidate), self.sample.weights)

    def _by_labels(self, read: np.ndarray) -> Candidate:
        assert self.sample
        weights = len(read) * self.sample.weights * read
        learners = [c for c in self.candidates if c.entry.hparams.target_labels]
        fitting = [c for c in learners or self.candidates if not c.objection]
        return max(
            [*fitting, self.voted],
            key=lambda c: weights @ self.right(c) + VOTE_IN_LABELS * (c.agreement or 0),
        )


def panels(tables: Tables) -> list[Panel]:
    """One per task. Trials that stored no probabilities count only if no other has."""
    rule = AGREEMENT if any(s.score.chosen for s in tables.ranked(AGREEMENT)) else "last"
    winners = find_winners(tables, rule)
    entries = tables.grid.trials
    rivals = (w for w in winners if entries[w.trial_id].hparams.setting != "supervised")
    by_task = grouped(rivals, lambda winner: winner.task)
    return [Panel(tables, read_candidates(tables, own)) for own in by_task]
