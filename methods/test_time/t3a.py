"""Iwasawa and Matsuo, "Test-Time Classifier Adjustment Module…", NeurIPS 2021.

The supports start as the rows of the last linear layer, and each test batch adds its features. The
original layer gives each support a label and an entropy. A class keeps its M supports of lowest
entropy, and its logit is

    z_k = f·c_k,    c_k = the unit vector along Σ s/‖s‖, over the supports s of class k
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import OneOf, hparam
from dabench.methods.adaptation._certainty import entropies
from dabench.methods.networks.heads import Prediction
from dabench.methods.online import OnlineMethod, OnlineSettings


@dataclass(frozen=True)
class T3ASettings(OnlineSettings):
    supports: int = hparam(100, "M, the supports per class", OneOf((1, 5, 20, 50, 100)), ge=1)


class T3A(OnlineMethod):
    """Class prototypes from the most confident test images so far (Iwasawa and Matsuo 2021)"""

    name = "t3a"
    title = "T3A"
    settings: T3ASettings

    @torch.no_grad()
    def predict_online(self, batches: Iterator[Tensor]) -> Iterator[Prediction]:
        *hidden, last = self.head.classifier
        assert isinstance(last, nn.Linear)
        original = deepcopy(last)
        supports, logits = original.weight, original(original.weight)
        last.bias.zero_()
        for images in batches:
            features = self.encoder(images).to(supports.dtype)
            with torch.autocast(images.device.type, enabled=False):  # the prototypes are close
                new = nn.Sequential(*hidden)(features)
                supports, logits = torch.cat([supports, new]), torch.cat([logits, original(new)])
                kept = most_confident(logits, self.settings.supports)
                supports, logits = supports[kept], logits[kept]
                members = F.one_hot(logits.argmax(1), len(last.weight)).to(supports.dtype)
                last.weight.copy_(F.normalize(members.T @ F.normalize(supports)))
                prediction = self.head(features)
            yield prediction


def most_confident(logits: Tensor, per_class: int) -> Tensor:
    """The rows of lowest entropy in each predicted class."""
    order = entropies(logits).argsort(stable=True)
    members = F.one_hot(logits[order].argmax(1), logits.shape[1])
    rank_in_class = (members.cumsum(0) * members).sum(1)
    return order[rank_in_class <= per_class]
