"""Scores a method. Only this reads the labels of the scored images."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from dabench.datasets.batches import Images, View
from dabench.datasets.splits import Part
from dabench.datasets.suite import UNLABELLED
from dabench.methods import Method
from dabench.orchestrator.trial.history import Diverged
from dabench.orchestrator.trial.parts import Parts

PIXELS_A_BATCH = {"cpu": 2**17, "cuda": 2**23}  # small enough for the cache, or for memory


@dataclass(frozen=True)
class Scores:
    source_val: float
    target: dict[str, float]
    predicted: torch.Tensor  # a label for each validation image, then each scored one


class Evaluator:
    def __init__(self, parts: Parts, view: View) -> None:
        self._validation = [(part, Images(part, view)) for part in parts.validation]
        self._scored, self._scored_images = parts.scored, Images(parts.scored, view)
        self._batch_size = max(PIXELS_A_BATCH[view.device.type] // view.size**2, 8)

    def evaluate(self, method: Method, step: int) -> Scores:
        method.eval()
        predicted, accuracies = [], []
        for part, images in self._validation:
            labels, _ = self._predict(method, images, "source", step)
            accuracies.append(score(part, labels)["accuracy"])
            predicted.append(labels)
        labels, poses = self._predict(method, self._scored_images, "target", step)
        method.train()
        everything = torch.from_numpy(np.concatenate([*predicted, labels])).int()
        return Scores(float(np.mean(accuracies)), score(self._scored, labels, poses), everything)

    @torch.no_grad()
    def _predict(
        self, method: Method, images: Images, domain: Literal["source", "target"], step: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        outputs = [method.predict(batch, domain) for batch in images.in_order(self._batch_size)]
        logits = torch.cat([output.logits for output in outputs])
        if not logits.isfinite().all():
            raise Diverged(step, f"the predictions for {domain} images stopped being finite")
        poses = [output.poses for output in outputs if output.poses is not None]
        return logits.argmax(1).cpu().numpy(), torch.cat(poses).cpu().numpy() if poses else None


def score(part: Part, labels: np.ndarray, poses: np.ndarray | None = None) -> dict[str, float]:
    """Accuracies in percent and angles in degrees, over the images that have a label."""
    truth = part.store.labels[part.rows]
    known = truth != UNLABELLED
    if not known.any():
        return {}
    truth, correct = truth[known], (labels == truth)[known]
    scores = {
        "accuracy": 100 * correct.mean(),
        "class_accuracy": 100 * np.mean([correct[truth == c].mean() for c in np.unique(truth)]),
    }
    if poses is not None and part.store.poses is not None:
        agreement = np.abs((poses * part.store.poses[part.rows]).sum(1))  # q and −q are one pose
        scores["angle_error"] = np.degrees(2 * np.arccos(agreement.clip(max=1))).mean()
    return {metric: float(value) for metric, value in scores.items()}
