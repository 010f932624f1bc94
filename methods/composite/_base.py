"""The interface of a model that is made of other trials, its parents."""

import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TINY = 1e-30  # stands for a probability of 0, whose logarithm is not finite


@dataclass(frozen=True)
class Evidence:
    """What is known of the target images that may be adapted on."""

    logits: Tensor
    features: Tensor
    source_shares: Tensor  # each class's share of the labels that the parents trained on
    labelled: int = 0  # the user labelled this many, which come last. Their logits are certain


class Composite(nn.Module):
    """It starts from its parents' mean probabilities. One that has a `fit` adapts them."""

    name: ClassVar[str]
    title: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when a change moves the model's numbers
    needs_features: ClassVar[bool] = False  # of the parents' frozen backbones
    needs_closed_set: ClassVar[bool] = False

    @classmethod
    def adapts(cls) -> bool:
        return cls.fit is not Composite.fit

    def fit(self, target: Evidence) -> None:
        """Keeps all that it learns in buffers."""

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        """New logits. Each image's depend only on its own, so new images get them too."""
        return logits

    def restored(self, buffers: Mapping[str, Tensor]) -> Self:
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)
        return self


def mean_of(logits: Sequence[Tensor]) -> Tensor:
    """The logarithm of the mean probabilities."""
    return torch.stack([each.log_softmax(1) for each in logits]).logsumexp(0).log_softmax(1)


def side_by_side(features: Sequence[Tensor]) -> Tensor:
    """Several backbones' features as one, in which each has the same weight."""
    return torch.cat([F.normalize(each, dim=1) for each in features], 1)


@cache
def list_composites() -> dict[str, type[Composite]]:
    """Each file of this folder defines one."""
    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{found.name}")
    return {kind.name: kind for kind in Composite.__subclasses__()}
