"""Liang et al., "Do We Really Need to Access the Source Data?", ICML 2020.

Train a source model, freeze its head, and train the encoder on the target alone:

    L = mean H(p) − w·H(mean p) + β·CE(p, ỹ)

The pseudo-label ỹ is the class of the nearest centroid. SHOT-IM is β = 0. The second term asks
for every class, so the authors leave it out where the target is known to lack some.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import Uniform, hparam
from dabench.methods.adaptation._certainty import entropies
from dabench.methods.base import Problem
from dabench.methods.batch import Batch, Data, Losses
from dabench.methods.networks.heads import through_frozen
from dabench.methods.source_free._base import SourceFree, SourceFreeSettings
from dabench.methods.stage import Stage


@dataclass(frozen=True)
class SHOTSettings(SourceFreeSettings):
    beta: float = hparam(0.3, "β, the pseudo-labels' weight; 0 is SHOT-IM", Uniform(0, 1), ge=0)
    diversity_weight: float = hparam(1.0, "w, the weight of using every class", before=1.0, ge=0)
    relabel_epochs: float = hparam(1.0, "target epochs between two labellings", gt=0, le=10**6)


class SHOT(SourceFree):
    """An encoder that learns to fit the target to the frozen source head (Liang et al. 2020)"""

    name = "shot"
    title = "SHOT"
    cost = 1.2
    adapts_features = True
    presets: ClassVar = {"digits": {"beta": 0.1}, "protocol partial": {"diversity_weight": 0.0}}
    settings: SHOTSettings

    def __init__(self, settings: SHOTSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.pseudo_labels = nn.Buffer(torch.zeros(problem.target_images, dtype=torch.long))

    @classmethod
    def plan_stages(cls, settings: SHOTSettings, steps: int) -> list[Stage]:
        target = Stage(losses=cls.target_losses)
        if settings.beta:
            target = Stage(losses=cls.target_losses, begin=cls.label, after_step=cls.label_when_due)
        return cls.after_source_stage(settings, steps, target)

    def target_losses(self, batch: Batch) -> Losses:
        logits = through_frozen(self.head.classifier, self.encoder(batch.target))
        logits_of_mean_p = logits.log_softmax(1).logsumexp(0, keepdim=True)
        diversity = -self.settings.diversity_weight * entropies(logits_of_mean_p)[0]
        losses = {"entropy": entropies(logits).mean(), "diversity": diversity}
        if beta := self.settings.beta:
            labels = self.pseudo_labels[batch.target_rows]
            losses["pseudo_label"] = beta * F.cross_entropy(logits, labels)
        return losses

    def label(self, data: Data) -> None:
        self.pseudo_labels.copy_(nearest_centroids(*self.survey_target(data)))

    def label_when_due(self, batch: Batch, data: Data) -> None:
        images = self.settings.relabel_epochs * self.problem.target_images
        if batch.step + 1 in self.target_steps[:: math.ceil(images / len(batch.target))]:
            self.label(data)


def nearest_centroids(features: Tensor, p: Tensor) -> Tensor:
    """Labels by the centroids of the predictions, and then by the centroids of those labels."""
    features = F.normalize(F.pad(features, (0, 1), value=1), dim=1)
    classes = torch.arange(p.shape[1], device=p.device)
    members = p.argmax(1, keepdim=True) == classes
    for _ in range(2):
        with torch.autocast(p.device.type, enabled=False):  # close cosines are equal in bfloat16
            cosines = features @ F.normalize(p.T @ features, dim=1).T
        labels = cosines.masked_fill(~members.any(0), -math.inf).argmax(1)
        members = labels[:, None] == classes
        p = members.to(p.dtype)
    return labels
