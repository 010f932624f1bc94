"""Passes the validation images and the target's through a method, and scores its answers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from dabench.datasets.loading.batches import View
from dabench.datasets.loading.derived import Derived, images_of
from dabench.datasets.loading.splits import Part
from dabench.methods import Method, OnlineMethod, Prediction
from dabench.orchestrator.records.evaluation import Diverged
from dabench.orchestrator.records.result import FIRST_LABEL_FREE_SCORES
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial import label_free, online
from dabench.orchestrator.trial.answers import answer, doubt
from dabench.orchestrator.trial.likeliest import Likeliest
from dabench.orchestrator.trial.neighbours import label_neighbourhoods, nearest_neighbours
from dabench.orchestrator.trial.parts import Parts
from dabench.orchestrator.trial.probed import Probed, to_half
from dabench.orchestrator.trial.probes import MOST_PROBED, choose_probes, sample
from dabench.orchestrator.trial.scoring import Answers, sealed_scores

CPU_PIXELS_PER_BATCH = 2**17  # fits the processor's cache. Changing it moves stored trials' bits
GPU_PIXELS_PER_BATCH = 2**20  # under 1 GiB for each small network, of which four share a GPU
PHOTOS_PER_BATCH = 128  # of up to 224 pixels; fewer would leave much of a large GPU idle
VECTORS_PER_BATCH = 1024  # of frozen features
FEATURES_STORED = 300  # images per domain, for the report
PICTURES_STORED = 8  # images per domain, which the method's own pictures show

Side = Literal["source", "target"]


@dataclass(frozen=True)
class Scores:
    """`Evaluation` says what these mean."""

    source_val: float
    sealed: dict[str, Any]  # as `sealed_scores` gives them
    label_free: dict[str, float]
    probed: Probed
    predicted: Tensor  # one label per validation image, then one per scored image


@dataclass(frozen=True)
class _Outputs(Answers):
    """It has logits and features only for the probed rows, which label-free rules read."""

    likeliest: Likeliest
    probed: np.ndarray
    logits: Tensor
    features: Tensor


class _Pass:
    """One pass over some rows of a domain."""

    def __init__(
        self, part: Part, probed: np.ndarray, domain: Side, view: View, batch_size: int
    ) -> None:
        self.part, self.probed, self.domain = part, probed, domain
        self.images = images_of(part, view)
        self._batch_size = batch_size
        batches = torch.from_numpy(np.isin(part.rows, probed)).split(self._batch_size)
        self._probed_by_batch = [batch.nonzero().flatten().to(view.device) for batch in batches]

    @torch.no_grad()
    def run(self, method: Method, step: int, unknown_below: float = 0) -> _Outputs:
        batches = self.images.in_order(self._batch_size)
        outputs = (method.predict(images, self.domain) for images in batches)
        with method.source_norms.scoring(self.domain):
            return self.gather(outputs, step, unknown_below)

    def gather(self, outputs: Iterator[Prediction], step: int, unknown_below: float) -> _Outputs:
        answers = len(self.part.store.manifest.classes)
        labels, finite, poses, doubts, likeliest, logits, features = [], [], [], [], [], [], []
        for output, probed in zip(outputs, self._probed_by_batch, strict=True):
            labels.append(answer(output.logits, answers, unknown_below))
            finite.append(output.logits.isfinite().all())
            likeliest.append(Likeliest.of(output.logits[:, :answers], len(self.part)))
            logits.append(output.logits[probed].float())
            features.append(output.features[probed].flatten(1).float())
            if output.poses is not None:
                poses.append(output.poses.float())
            if self.part.store.open_set:
                doubts.append(doubt(output.logits, answers))
        if not torch.stack(finite).all():
            raise Diverged(step, f"the predictions for {self.domain} images stopped being finite")
        return _Outputs(
            self.part,
            torch.cat(labels).cpu().numpy(),
            torch.cat(poses).cpu().numpy() if poses else None,
            torch.cat(doubts).cpu().numpy() if doubts else None,
            Likeliest.joined(likeliest),
            self.probed,
            torch.cat(logits).cpu(),
            torch.cat(features).cpu(),
        )


class Evaluator:
    def __init__(self, spec: TrialSpec, parts: Parts, view: View) -> None:
        self._parts, self._view, self._seed = parts, view, spec.seed
        self._unknown_below, self._ranked_by = spec.loop.unknown_below, spec.protocol.ranked_by
        vectors = store.vectors if isinstance(store := parts.scored.store, Derived) else None
        for_images = evaluation_batch_size(view, spec.loop.batch_size)
        self.batch_size = size = for_images if vectors is None else VECTORS_PER_BATCH
        self._evaluations = math.ceil(spec.loop.steps / spec.loop.eval_every)
        self.probes = probes = choose_probes(spec, parts)
        per_source = MOST_PROBED // max(len(parts.validation), 1)
        self._sources = [
            _Pass(part, sample(part, per_source, spec.seed), "source", view, size)
            for part in parts.validation
        ]
        rows = np.unique(np.concatenate([parts.scored.rows, probes.unlabelled, probes.held_out]))
        target = Part(parts.scored.store, rows)
        self._target = _Pass(target, probes.unlabelled, "target", view, size)
        self._neighbours = (
            None if vectors is None else nearest_neighbours(vectors[probes.unlabelled])
        )
        self._latest: dict[Side, list[_Outputs]] = {}  # the latest evaluation's, by side
        self.adapted: Method | None = None  # the copy that adapted in the latest evaluation

    def evaluate(self, method: Method, step: int) -> Scores:
        with evaluating(method):
            sources = [one.run(method, step) for one in self._sources]
            target = self._on_target(method, step)
        self._latest = {"source": sources, "target": [target]}
        scored = self._parts.scored
        predicted = [*(source.labels for source in sources), target.labels_of(scored.rows)]
        probed = _probed(sources, target, self._neighbours)
        stored = probed.compact(self._evaluations)
        accuracies = [_merit(source.score(source.part.rows)) for source in sources]
        return Scores(
            source_val=float(np.mean(accuracies or math.nan)),
            sealed=sealed_scores(target, scored, self.probes, self._ranked_by),
            label_free=_label_free(probed, stored),
            probed=stored,
            predicted=torch.from_numpy(np.concatenate(predicted)).int(),
        )

    def _on_target(self, method: Method, step: int) -> _Outputs:
        target = self._target
        if not (isinstance(method, OnlineMethod) and step > method.warm_up_steps):
            return target.run(method, step, self._unknown_below)
        scored = np.isin(target.part.rows, self._parts.scored.rows)
        probed = np.isin(target.part.rows, target.probed)
        recording = online.record(method, target.images, scored, probed, self._seed)
        self.adapted = recording.adapted
        return target.gather(recording.in_order(self.batch_size), step, self._unknown_below)

    def probabilities(self) -> dict[str, Tensor]:
        """Those of the latest evaluation, for every target image that it passed."""
        [target] = self._latest["target"]
        return target.likeliest.to_file(target.part.rows)

    def features(self, method: Method, step: int) -> dict[str, Tensor]:
        """The features and labels of a sample of validation images and of scored images."""
        stored: dict[str, Tensor] = {}
        for domain, parts in self._samples(FEATURES_STORED).items():
            model = self.adapted if self.adapted and domain == "target" else method
            latest = self._latest.get(domain, ())
            features = torch.cat([
                self._features_of(part, domain, model, step, outputs)
                for part, outputs in zip_longest(parts, latest)
            ])  # fmt: skip
            labels = np.concatenate([part.store.labels[part.rows] for part in parts])
            stored[domain] = to_half(features[:FEATURES_STORED])
            stored[f"{domain}_labels"] = torch.tensor(labels[:FEATURES_STORED])
        return stored

    def _features_of(
        self, part: Part, domain: Side, method: Method, step: int, latest: _Outputs | None
    ) -> Tensor:
        """The last evaluation has mostly kept these features, so no image passes twice."""
        if latest and np.isin(part.rows, latest.probed).all():
            return latest.features[np.searchsorted(latest.probed, part.rows)]
        with evaluating(method):
            again = _Pass(part, part.rows, domain, self._view, self.batch_size)
            return again.run(method, step).features

    @torch.no_grad()
    def pictures(self, method: Method) -> dict[str, Tensor]:
        """The method's own pictures as bytes. Captions are numbered, to keep their order."""
        if not self._parts.validation:
            return {}
        source, target = (
            torch.cat([next(images_of(part, self._view).in_order(len(part))) for part in parts])
            for parts in self._samples(PICTURES_STORED).values()
        )
        with evaluating(method):
            drawn = method.pictures(source[:PICTURES_STORED], target)
        return {
            f"{number} {caption}": (255 * images.clamp(0, 1)).round().byte().cpu().contiguous()
            for number, (caption, images) in enumerate(drawn.items())
        }

    def _samples(self, count: int) -> dict[Side, list[Part]]:
        def some(part: Part, count: int) -> Part:
            return Part(part.store, sample(part, count, self._seed))

        sources = self._parts.validation
        samples: dict[Side, list[Part]] = {
            "source": [some(part, math.ceil(count / len(sources))) for part in sources],
            "target": [some(self._parts.scored, count)],
        }
        return {side: parts for side, parts in samples.items() if parts}


def evaluation_batch_size(view: View, training_batch_size: int) -> int:
    """It ignores the trial's share of the GPU, so that `resources` moves no number."""
    if view.device.type == "cpu":
        return max(CPU_PIXELS_PER_BATCH // view.size**2, 8)
    # A training batch fits, and it needs less memory when no gradients are kept.
    photos = PHOTOS_PER_BATCH * 224**2 // max(view.size, 224) ** 2
    return max(GPU_PIXELS_PER_BATCH // view.size**2, photos, training_batch_size)


def _merit(scores: dict[str, float]) -> float:
    """The accuracy, less a point per degree of a pose's error. Classes are learned much sooner."""
    return scores["accuracy"] - scores.get("angle_error", 0)


def _probed(sources: list[_Outputs], target: _Outputs, neighbours: Tensor | None) -> Probed:
    labels = [source.part.store.labels[source.probed] for source in sources]
    answers = torch.from_numpy(target.labels_of(target.probed))
    return Probed(
        target.logits,
        target.features,
        torch.cat([target.logits[:0], *(source.logits for source in sources)]),
        torch.cat([target.features[:0], *(source.features for source in sources)]),
        torch.tensor(np.concatenate([np.arange(0), *labels])),
        None if neighbours is None else label_neighbourhoods(answers, neighbours),
    )


def _label_free(whole: Probed, stored: Probed) -> dict[str, float]:
    """Scores added after the first release read the stored outputs, as for a finished trial."""
    later = [name for name in label_free.SCORES if name not in FIRST_LABEL_FREE_SCORES]
    return label_free.scores(whole, FIRST_LABEL_FREE_SCORES) | label_free.scores(stored, later)


@contextmanager
def evaluating(method: Method) -> Iterator[None]:
    method.eval()
    try:
        yield
    finally:
        method.train()
