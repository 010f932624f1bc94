"""The winners of one task, each with the labels that it stored for the target's images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from dabench.errors import InputError
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.winners import Winner
from dabench.orchestrator.records import recipes
from dabench.orchestrator.records.hparams import Hparams
from dabench.setting import Setting


@dataclass(frozen=True, eq=False)
class Candidate:
    winner: Winner
    hparams: Hparams
    rows: np.ndarray  # the scored images' rows in the target domain, in ascending order
    labels: np.ndarray  # the predicted label per row

    @property
    def is_source_only(self) -> bool:
        return (self.winner.method, self.hparams.setting) == ("source_only", Setting.DG)

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        return self.labels[np.searchsorted(self.rows, rows)]

    def differences(self, other: "Candidate") -> list[recipes.Difference]:
        """In the settings that every method has, such as the backbone and the steps."""
        return recipes.differences({0: self.hparams}, {0: other.hparams}, recipes.NAMED)


def read_candidates(tables: Tables, winners: Sequence[Winner]) -> list[Candidate]:
    entries, candidates = tables.grid.trials, []
    for winner in winners:
        stored = tables.predictions.tensors(winner.trial_id, "predictions")
        labels = stored["target"][stored["steps"].tolist().index(winner.step)]
        hparams = entries[winner.trial_id].hparams
        candidates.append(Candidate(winner, hparams, stored["target_rows"], labels))
    _refuse_other_classes(tables, candidates)
    return candidates


def _refuse_other_classes(tables: Tables, candidates: Sequence[Candidate]) -> None:
    """Models cannot be compared if their protocols give the task different classes."""
    trials = {c.hparams.loop.protocol: c.winner.trial_id for c in candidates}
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
    if candidate.is_source_only:
        return None
    seed = candidate.winner.seed
    baselines = (c for c in candidates if c.is_source_only and c.winner.seed == seed)
    return min(baselines, key=lambda c: recipes.distance(candidate.differences(c)), default=None)
