"""From answers to scores. No other part of a trial reads the scored images' labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dabench.datasets.loading.splits import Part
from dabench.datasets.suite import UNLABELLED
from dabench.metrics import METRICS, label_scores
from dabench.orchestrator.trial.probes import Probes


@dataclass(frozen=True)
class Answers:
    """What a model says about every image of a part."""

    part: Part
    labels: np.ndarray
    poses: np.ndarray | None
    doubts: np.ndarray | None  # in an open-set task

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        return self.labels[np.searchsorted(self.part.rows, rows)]

    def score(self, rows: np.ndarray) -> dict[str, float]:
        """Each metric that applies, over those of the rows that have a label."""
        store, at = self.part.store, np.searchsorted(self.part.rows, rows)
        known = at[store.labels[rows] != UNLABELLED]
        if not len(known):
            return {}
        unknown = len(store.manifest.classes) - 1 if store.open_set else None
        truth = store.labels[self.part.rows[known]]
        doubts = None if self.doubts is None else self.doubts[known]
        scores = label_scores(self.labels[known], truth, unknown, doubts)
        if self.poses is not None and store.poses is not None:
            poses = self.poses[at], store.poses[rows]
            scores |= {n: m.formula(*poses) for n, m in METRICS.items() if m.reads == "poses"}
        return scores


def sealed_scores(target: Answers, scored: Part, probes: Probes, ranked_by: str) -> dict[str, Any]:
    """The fields of an `Evaluation` that come from the target's labels."""
    peeked = {"held_out": probes.held_out, "few": probes.few}
    peeks = {name: target.score(rows).get(ranked_by) for name, rows in peeked.items()}
    unpeeked = np.setdiff1d(scored.rows, probes.held_out)
    return {
        "target": target.score(scored.rows),
        "peeks": {name: found for name, found in peeks.items() if found is not None},
        "target_unpeeked": target.score(unpeeked) if len(unpeeked) < len(scored) else None,
        "ranked_by": ranked_by,
    }


def target_predictions(
    steps: Sequence[int], labels: Tensor, scored: Part, probes: Probes
) -> dict[str, Tensor]:
    """The target's part of the file `predictions`. `labels` has one row per step."""
    return {
        "steps": torch.tensor(steps),
        "target": labels.clone(),
        "target_rows": torch.tensor(scored.rows),
        "target_labels": torch.tensor(scored.store.labels[scored.rows]),
        # Per scored image: whether a selection rule may read its label.
        "target_peeked": torch.tensor(np.isin(scored.rows, probes.held_out)),
    }
