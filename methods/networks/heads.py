"""Small networks on top of an encoder's features."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn


class Prediction(NamedTuple):
    logits: Tensor
    features: Tensor  # what the classifier read
    poses: Tensor | None = None  # unit quaternions, where the task has them


class TaskHead(nn.Module):
    def __init__(self, features: int, classes: int, pose: bool) -> None:
        super().__init__()
        self.classifier = nn.Linear(features, classes)
        self.pose = nn.Linear(features, 4) if pose else None

    def forward(self, features: Tensor) -> Prediction:
        poses = F.normalize(self.pose(features).float().tanh(), dim=1) if self.pose else None
        return Prediction(self.classifier(features), features, poses)


def discriminator(features: int, width: int, depth: int) -> nn.Sequential:
    """One logit an image: positive for the target."""
    layers: list[nn.Module] = []
    for _ in range(depth):
        layers += [nn.Linear(features, width), nn.ReLU(inplace=True)]
        features = width
    return nn.Sequential(*layers, nn.Linear(features, 1))
