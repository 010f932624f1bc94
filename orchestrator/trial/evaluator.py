"""Scores a method. Only this reads the target's labels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dabench.datasets.batches import Images, View
from dabench.datasets.splits import Part
from dabench.datasets.suite import UNLABELLED
from dabench.methods import Method
from dabench.orchestrator.trial import label_free
from dabench.orchestrator.trial.history import Diverged
from dabench.orchestrator.trial.parts import Parts
from dabench.orchestrator.trial.probes import MOST_PROBED, choose_probes, sample
from dabench.orchestrator.trial.spec import TrialSpec

PIXELS_A_BATCH = {"cpu": 2**17, "cuda": 2**23}  # small enough for the cache, or for memory
FEATURES_STORED = 300  # a domain
PICTURES_STORED = 8


@dataclass(frozen=True)
class Scores:
    """`Evaluation` says what these mean."""

    source_val: float
    target: dict[str, float]
    label_free: dict[str, float]
    peeks: dict[str, float]
    target_unpeeked: dict[str, float] | None
    predicted: Tensor  # a label for each validation image, then each scored one


@dataclass(frozen=True)
class _Answers:
    """A label for every image of a part, but logits and features only for its probed rows."""

    part: Part
    labels: np.ndarray
    poses: np.ndarray | None
    probed: np.ndarray
    logits: Tensor
    features: Tensor

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        return self.labels[np.searchsorted(self.part.rows, rows)]

    def score(self, rows: np.ndarray) -> dict[str, float]:
        at = np.searchsorted(self.part.rows, rows)
        poses = None if self.poses is None else self.poses[at]
        return score(Part(self.part.store, rows), self.labels[at], poses)


class _Exam:
    """One pass over some rows of a domain."""

    def __init__(
        self, part: Part, probed: np.ndarray, domain: Literal["source", "target"], view: View
    ) -> None:
        self.part, self.probed, self.domain = part, probed, domain
        self.images = Images(part, view)
        self._batch_size = max(PIXELS_A_BATCH[view.device.type] // view.size**2, 8)
        batches = torch.from_numpy(np.isin(part.rows, probed)).split(self._batch_size)
        self._probed_by_batch = [batch.nonzero().flatten().to(view.device) for batch in batches]

    @torch.no_grad()
    def take(self, method: Method, step: int) -> _Answers:
        labels, finite, poses, logits, features = [], [], [], [], []
        batches = self.images.in_order(self._batch_size)
        for batch, probed in zip(batches, self._probed_by_batch, strict=True):
            output = method.predict(batch, self.domain)
            labels.append(output.logits.argmax(1))
            finite.append(output.logits.isfinite().all())
            logits.append(output.logits[probed].float())
            features.append(output.features[probed].flatten(1).float())
            if output.poses is not None:
                poses.append(output.poses.float())
        if not torch.stack(finite).all():
            raise Diverged(step, f"the predictions for {self.domain} images stopped being finite")
        return _Answers(
            self.part,
            torch.cat(labels).cpu().numpy(),
            torch.cat(poses).cpu().numpy() if poses else None,
            self.probed,
            torch.cat(logits).cpu(),
            torch.cat(features).cpu(),
        )


class Evaluator:
    def __init__(self, spec: TrialSpec, parts: Parts, view: View) -> None:
        self._parts, self._view, self._seed = parts, view, spec.seed
        self._probes = probes = choose_probes(spec, parts)
        each = MOST_PROBED // len(parts.validation)
        self._sources = [
            _Exam(part, sample(part, each, spec.seed), "source", view) for part in parts.validation
        ]
        rows = np.unique(np.concatenate([parts.scored.rows, probes.unlabelled, probes.held_out]))
        self._target = _Exam(Part(parts.scored.store, rows), probes.unlabelled, "target", view)
        self.peeked = np.isin(parts.scored.rows, probes.held_out)  # for each scored image

    def evaluate(self, method: Method, step: int) -> Scores:
        with _evaluating(method):
            sources = [exam.take(method, step) for exam in self._sources]
            target = self._target.take(method, step)
        scored = self._parts.scored.rows
        peeks = {"held_out": self._probes.held_out, "few": self._probes.few}
        predicted = [*(source.labels for source in sources), target.labels_of(scored)]
        return Scores(
            source_val=float(np.mean([s.score(s.part.rows)["accuracy"] for s in sources])),
            target=target.score(scored),
            label_free=_label_free(sources, target),
            peeks={k: found["accuracy"] for k in peeks if (found := target.score(peeks[k]))},
            target_unpeeked=target.score(scored[~self.peeked]) if self.peeked.any() else None,
            predicted=torch.from_numpy(np.concatenate(predicted)).int(),
        )

    def features(self, method: Method, step: int) -> dict[str, Tensor]:
        """What the classifier reads of some validation and scored images, with their labels."""
        stored, largest = {}, torch.finfo(torch.float16).max
        for domain, exams in self._samples(FEATURES_STORED).items():
            with _evaluating(method):
                features = torch.cat([exam.take(method, step).features for exam in exams])
            labels = np.concatenate([exam.part.store.labels[exam.probed] for exam in exams])
            stored[domain] = features[:FEATURES_STORED].clamp(-largest, largest).half().contiguous()
            stored[f"{domain}_labels"] = torch.tensor(labels[:FEATURES_STORED])
        return stored

    @torch.no_grad()
    def pictures(self, method: Method) -> dict[str, Tensor]:
        """The method's own pictures as bytes. A file has no order, so each caption is numbered."""
        source, target = (
            torch.cat([batch for exam in exams for batch in exam.images.in_order(PICTURES_STORED)])
            for exams in self._samples(PICTURES_STORED).values()
        )
        with _evaluating(method):
            drawn = method.pictures(source[:PICTURES_STORED], target)
        return {
            f"{number} {caption}": (255 * images.clamp(0, 1)).round().byte().cpu().contiguous()
            for number, (caption, images) in enumerate(drawn.items())
        }

    def _samples(self, count: int) -> dict[str, list[_Exam]]:
        def exam(part: Part, count: int, domain: Literal["source", "target"]) -> _Exam:
            rows = sample(part, count, self._seed)
            return _Exam(Part(part.store, rows), rows, domain, self._view)

        each = math.ceil(count / len(self._parts.validation))
        return {
            "source": [exam(part, each, "source") for part in self._parts.validation],
            "target": [exam(self._parts.scored, count, "target")],
        }


def score(part: Part, labels: np.ndarray, poses: np.ndarray | None = None) -> dict[str, float]:
    """Accuracies in percent and angles in degrees, over the images that have a label."""
    truth = part.store.labels[part.rows]
    known = truth != UNLABELLED
    if not known.any():
        return {}
    truth, correct = truth[known], (labels == truth)[known]
    counts = np.bincount(truth)
    scores = {
        "accuracy": 100 * correct.mean(),
        "class_accuracy": 100
        * np.mean(np.bincount(truth, correct)[counts > 0] / counts[counts > 0]),
    }
    if poses is not None and part.store.poses is not None:
        agreement = np.abs((poses * part.store.poses[part.rows]).sum(1))  # q and −q are one pose
        scores["angle_error"] = np.degrees(2 * np.arccos(agreement.clip(max=1))).mean()
    return {metric: float(value) for metric, value in scores.items()}


@torch.autocast("cpu", enabled=False)
def _label_free(sources: list[_Answers], target: _Answers) -> dict[str, float]:
    if len(target.probed) < 2:
        return {}
    scores = {
        "entropy": label_free.entropy(target.logits),
        "info_max": label_free.info_max(target.logits),
        "snd": label_free.snd(target.logits),
    }
    truth = torch.tensor(np.concatenate([s.part.store.labels[s.probed] for s in sources]))
    known = truth != UNLABELLED
    if known.sum() >= 2:
        errors = torch.cat([s.logits for s in sources]).argmax(1) != truth
        features = torch.cat([s.features for s in sources])
        weights = label_free.importance_weights(features[known], target.features)
        scores["dev"] = label_free.dev(errors[known], weights)
    return {name: value for name, value in scores.items() if math.isfinite(value)}


@contextmanager
def _evaluating(method: Method) -> Iterator[None]:
    method.eval()
    try:
        yield
    finally:
        method.train()
