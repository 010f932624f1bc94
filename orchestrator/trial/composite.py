"""Makes a trial of other trials' stored probabilities. Nothing is trained."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import reduce
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.datasets.loading.splits import Part, split_target
from dabench.methods.composite._base import TINY, Evidence, list_composites, mean_of, side_by_side
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial import label_free
from dabench.orchestrator.trial.answers import answer, doubt
from dabench.orchestrator.trial.frozen import load_table, tables_of
from dabench.orchestrator.trial.likeliest import Likeliest, stored_logits
from dabench.orchestrator.trial.neighbours import label_neighbourhoods, nearest_neighbours
from dabench.orchestrator.trial.parts import Parts, split
from dabench.orchestrator.trial.probed import Probed
from dabench.orchestrator.trial.probes import Probes, choose_probes, sample
from dabench.orchestrator.trial.scoring import Answers, sealed_scores, target_predictions

MOST_FITTED = 10_000  # target images that a model is fitted on
BATCH_SIZE = 1024

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Parent:
    last: Evaluation
    probabilities: Tensors


@torch.no_grad()
def compose(
    spec: TrialSpec, parents: Sequence[Parent], roots: Sequence[TrialSpec], data_dir: Path
) -> tuple[Evaluation, dict[str, Tensors]]:
    """Its one evaluation, and its files. `roots` are the trained trials that it goes back to."""
    model, parts = list_composites()[spec.method](), split(spec, data_dir)
    store, answers = parts.scored.store, len(parts.scored.store.manifest.classes)
    rows = reduce(np.intersect1d, (parent.probabilities["rows"].numpy() for parent in parents))
    tables = _frozen_features(roots, parts, data_dir)

    def features_of(rows: np.ndarray) -> Tensor:
        return side_by_side([t[rows] for t in tables]) if tables else torch.empty(len(rows), 0)

    def inputs(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        logits = mean_of([stored_logits(parent.probabilities, rows) for parent in parents])
        return logits, features_of(rows)

    adapted = np.intersect1d(split_target(store, spec.protocol, spec.seed)[0].rows, rows)
    few = parts.few if spec.labels and parts.few else Part(store, rows[:0])
    fitted = sample(Part(store, np.setdiff1d(adapted, few.rows)), MOST_FITTED, spec.seed)
    logits, features = inputs(fitted)
    given = F.one_hot(torch.tensor(few.store.labels[few.rows]).long(), logits.shape[1])
    logits = torch.cat([logits, given.clamp(min=TINY).log()])
    features = torch.cat([features, features_of(few.rows)])
    model.fit(Evidence(logits, features, _source_shares(parts, logits.shape[1]), len(few)))

    labels, doubts, likeliest = [], [], []
    for batch in np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE)):
        logits = model(*inputs(batch))
        labels.append(answer(logits, answers, spec.loop.unknown_below))
        doubts.append(doubt(logits, answers))
        likeliest.append(Likeliest.of(logits, len(rows)))
    doubted = torch.cat(doubts).numpy() if store.open_set else None
    target = Answers(Part(store, rows), torch.cat(labels).numpy(), None, doubted)

    probes = Probes(*(np.intersect1d(own, rows) for own in astuple(choose_probes(spec, parts))))
    logits, features = inputs(probes.unlabelled)
    evaluation = Evaluation(
        step=(step := parents[0].last.step),
        competes=True,
        source_val=fmean(parent.last.source_val for parent in parents),
        losses={},
        time=time.time(),
        label_free=_label_free(model(logits, features), features, target, probes),
        **sealed_scores(target, parts.scored, probes, spec.protocol.ranked_by),
    )
    scored = torch.from_numpy(target.labels_of(parts.scored.rows)).int()
    return evaluation, {
        f"weights-{step}": {name: held.contiguous() for name, held in model.state_dict().items()},
        "predictions": target_predictions([step], scored[None], parts.scored, probes),
        "probabilities": Likeliest.joined(likeliest).to_file(rows),
    }


def _frozen_features(roots: Sequence[TrialSpec], parts: Parts, data_dir: Path) -> list[Tensor]:
    """The target's, once for each backbone. There are none unless every root is frozen."""
    if not all(root.hparams.frozen for root in roots):
        return []
    tables = (table for root in roots for table in tables_of(root, parts.channels))
    of_target = dict.fromkeys(table for table in tables if table.domain == roots[0].task.target)
    return [load_table(table, data_dir, "cpu") for table in of_target]


def _source_shares(parts: Parts, classes: int) -> Tensor:
    """A batch has as many images of each source, whatever its size."""
    if not parts.labelled:
        return torch.full([classes], 1 / classes)
    labels = (torch.tensor(part.store.labels[part.rows]).long() for part in parts.labelled)
    return torch.stack([own.bincount(minlength=classes) / len(own) for own in labels]).mean(0)


def _label_free(
    logits: Tensor, features: Tensor, target: Answers, probes: Probes
) -> dict[str, float]:
    neighbourhoods, labels = None, torch.from_numpy(target.labels_of(probes.unlabelled))
    if features.numel():
        neighbourhoods = label_neighbourhoods(labels, nearest_neighbours(features))
    probed = Probed(
        logits,
        features if features.numel() else logits,
        logits[:0],
        features[:0],
        labels[:0],
        neighbourhoods,
    )
    return label_free.scores(probed, label_free.SCORES)
