"""Statistics of the stored predictions. They read one file per seed, so they run on request."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from dabench.metrics import METRICS
from dabench.orchestrator.leaderboard.inference import Interval, bootstrap
from dabench.orchestrator.leaderboard.open_set import open_set_interval
from dabench.orchestrator.leaderboard.scores import Score
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.selection import RULES
from dabench.orchestrator.workspace.storage import StorageError
from dabench.orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class ScoredImages:
    """What one trial predicted at one step, for the scored images that have a label."""

    rows: np.ndarray  # each image's place in its domain
    truth: np.ndarray
    predicted: np.ndarray


class Predictions:
    def __init__(self, workspace: Workspace, results: Mapping[str, Result]) -> None:
        self._workspace, self._results = workspace, results
        self._scored = lru_cache(256)(self._read)  # the rows of a task all read one baseline

    def tensors(self, trial_id: str, name: str) -> dict[str, np.ndarray]:
        """One of a trial's files; empty if it stored none of that name."""
        result = self._results[trial_id]
        content = self._workspace.file(trial_id, result, name)
        try:
            return load(content) if content is not None else {}
        except SafetensorError as error:
            raise StorageError(
                f"{self._workspace}/trials/{trial_id}/{result.files[name]} is damaged. "
                "Delete that trial's folder to run it again."
            ) from error

    def probabilities(self, entry: Entry, rows: np.ndarray) -> np.ndarray:
        """Those of a trial's last step: one row per image, and one column per answer."""
        import torch  # late, because most leaderboards need no PyTorch

        from dabench.orchestrator.trial.answers import probabilities
        from dabench.orchestrator.trial.likeliest import stored_logits

        file = self.tensors(entry.trial_id, "probabilities")
        logits = stored_logits({name: torch.tensor(held) for name, held in file.items()}, rows)
        answers = len(self._results[entry.trial_id].classes)
        return probabilities(logits, answers, entry.hparams.loop.unknown_below).numpy()

    def classes(self, standing: Standing) -> list[str]:
        chosen = standing.score.chosen.values()
        return next((list(self._results[trial_id].classes) for trial_id, _ in chosen), [])

    def confusion(self, standing: Standing) -> np.ndarray:
        """Images by true class (rows) and predicted class, summed over the seeds."""
        size = len(self.classes(standing))
        counts = np.zeros(size * size, int)
        for seed in self._by_seed(standing.score).values():
            counts += np.bincount(seed.truth * size + seed.predicted, minlength=size * size)
        return counts.reshape(size, size)

    def class_accuracies(self, standing: Standing) -> dict[str, float]:
        """In percent, for each class that has a scored image."""
        counts = self.confusion(standing)
        return {
            name: float(100 * counts[label, label] / counts[label].sum())
            for label, name in enumerate(self.classes(standing))
            if counts[label].any()
        }

    def gain_interval(self, standing: Standing) -> Interval:
        """The interval over scored images. An average has none: its tasks may share images."""
        score = standing.score
        if not standing.baseline or METRICS[score.metric].reads in ("poses", "doubts"):
            return Interval()
        ours, theirs = self._by_seed(score), self._by_seed(standing.baseline.score)
        pairs = [(ours[seed], theirs[seed]) for seed in ours if seed in theirs]
        if not pairs or not all(np.array_equal(a.rows, b.rows) for a, b in pairs):
            return Interval()
        if METRICS[score.metric].reads == "recalls":
            seeds = [(a.rows, a.truth, a.predicted, b.predicted) for a, b in pairs]
            return open_set_interval(METRICS[score.metric], seeds, len(self.classes(standing)) - 1)
        rows = np.concatenate([a.rows for a, _ in pairs])
        truth = np.concatenate([a.truth for a, _ in pairs])
        gained = np.concatenate(
            [(a.predicted == a.truth).astype(int) - (b.predicted == b.truth) for a, b in pairs]
        )
        _, first, image = np.unique(rows, return_index=True, return_inverse=True)
        strata = truth[first] if METRICS[score.metric].per_class else np.zeros(len(first))
        return bootstrap(np.bincount(image, gained).astype(int), np.bincount(image), strata)

    def _by_seed(self, score: Score) -> dict[int, ScoredImages]:
        reads_labels = RULES[score.selection].reads == "held_out_labels"
        return {seed: self._scored(*choice, reads_labels) for seed, choice in score.chosen.items()}

    def _read(self, trial_id: str, step: int, reads_labels: bool) -> ScoredImages:
        stored = self.tensors(trial_id, "predictions")
        truth = stored["target_labels"].astype(int)
        predicted = stored["target"][stored["steps"].tolist().index(step)]
        # As in the score, images whose labels the rule has read are left out.
        known = (truth >= 0) & ~(stored["target_peeked"] & reads_labels)
        return ScoredImages(stored["target_rows"][known], truth[known], predicted[known])
