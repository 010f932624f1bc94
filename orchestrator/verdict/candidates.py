"""The winners of one task, each with what it said about the target's images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from dabench.errors import InputError
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records import recipes
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.selection import AGREEMENT
from dabench.orchestrator.verdict.winners import Winner


@dataclass(frozen=True, eq=False)
class Candidate:
    """Where it trained on the user's label of an image, a fold's helper answers in its place."""

    winner: Winner
    entry: Entry
    tables: Tables

    @property
    def name(self) -> str:
        return self.entry.row_label or self.winner.name

    @property
    def agreement(self) -> float | None:
        return self.winner.rule_score if self.winner.selection == AGREEMENT else None

    @property
    def stored_probabilities(self) -> bool:
        return self.entry.trial_id in self.tables.vote.objections

    @property
    def objection(self) -> str:
        """Why it is not trusted, or ""."""
        return self.tables.vote.objections.get(self.entry.trial_id, "")

    @property
    def classes(self) -> list[str]:
        return [*self.tables.results[self.entry.trial_id].classes]

    @property
    def rows(self) -> np.ndarray:
        """The places in the target domain of the images that it has labelled, in order."""
        return self._answers[0]

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        return self._answers[1][np.searchsorted(self.rows, rows)]

    def probabilities_of(self, rows: np.ndarray) -> np.ndarray:
        """Those of its last step."""
        speakers = self._answers[2][np.searchsorted(self.rows, rows)]
        found = np.zeros((len(rows), len(self.classes)), np.float32)
        for at in np.unique(speakers):
            own = speakers == at
            found[own] = self.tables.predictions.probabilities(self._speakers[at], rows[own])
        return found

    def differences(self, other: "Candidate") -> list[recipes.Difference]:
        """In the settings that every method has, such as the backbone and the steps."""
        return recipes.differences({0: self.entry.hparams}, {0: other.entry.hparams}, recipes.NAMED)

    @cached_property
    def _speakers(self) -> list[Entry]:
        folds = (e for e in self.tables.grid.entries if e.fold_of == self.entry.trial_id)
        return [self.entry, *(e for e in folds if self.tables.results[e.trial_id].status == "done")]

    @cached_property
    def _answers(self) -> np.ndarray:
        """Per image: its row, its label, and the first of `_speakers` that has it."""
        parts = []
        for at, entry in enumerate(self._speakers):
            stored = self.tables.predictions.tensors(entry.trial_id, "predictions")
            step = np.abs(stored["steps"] - self.winner.step).argmin()  # patience may end a fold
            rows = stored["target_rows"]
            parts.append(np.stack([rows, stored["target"][step], np.full_like(rows, at)]))
        joined = np.concatenate(parts, axis=1)
        return joined[:, np.unique(joined[0], return_index=True)[1]]


def read_candidates(tables: Tables, winners: Sequence[Winner]) -> list[Candidate]:
    entries = {(entry.trial_id, entry.variant): entry for entry in tables.grid.entries}
    candidates = [Candidate(w, entries[w.trial_id, w.variant], tables) for w in winners]
    _refuse_other_classes(tables, candidates)
    return candidates


def _refuse_other_classes(tables: Tables, candidates: Sequence[Candidate]) -> None:
    """Models cannot be compared if their protocols give the task different classes."""
    trials = {c.entry.hparams.loop.protocol: c.winner.trial_id for c in candidates}
    specs = map(tables.workspace.spec, trials.values()) if tables.workspace else ()
    if len(trials) > 1 and any(spec.protocol.shifts_classes for spec in specs):
        raise InputError(
            f"On {candidates[0].winner.task}, the protocols {' and '.join(trials)} have different "
            "classes. Run a grid with one of them; it reuses these trials."
        )


def shared_rows(candidates: Sequence[Candidate]) -> np.ndarray:
    """The images that all the candidates have labelled. Under some protocols seeds differ."""
    return reduce(np.intersect1d, (candidate.rows for candidate in candidates))


def baseline_of(candidate: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """The source-only model of the same seed that was trained most like this candidate."""
    if candidate.entry.is_source_only:
        return None
    seed = candidate.winner.seed
    baselines = (c for c in candidates if c.entry.is_source_only and c.winner.seed == seed)
    return min(baselines, key=lambda c: recipes.distance(candidate.differences(c)), default=None)
