"""Small networks on top of an encoder's features."""

from collections.abc import Sequence
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

POSE_VERSION = 2  # raise it when a change to the pose head or the pose loss moves the numbers


class Prediction(NamedTuple):
    logits: Tensor
    features: Tensor  # what the classifier read
    poses: Tensor | None = None  # unit quaternions, where the task has them


class TaskHead(nn.Module):
    def __init__(self, features: int, classes: int, pose: bool, hidden: Sequence[int] = ()) -> None:
        super().__init__()
        self.classifier = perceptron(features, hidden, classes)
        self.pose = nn.Linear(features, 4) if pose else None

    def forward(self, features: Tensor) -> Prediction:
        # DSN's network has a tanh here. It saturates as features grow, and gives one fixed pose.
        poses = F.normalize(self.pose(features).float(), dim=1) if self.pose else None
        return Prediction(self.classifier(features), features, poses)


def perceptron(
    inputs: int, hidden: Sequence[int], outputs: int, norm: bool = False, dropout: float = 0.0
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in hidden:
        layers.append(nn.Linear(inputs, width))
        layers += [nn.BatchNorm1d(width)] if norm else []
        layers.append(nn.ReLU(inplace=True))
        layers += [nn.Dropout(dropout)] if dropout else []
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


def discriminator(features: int, width: int, depth: int) -> nn.Sequential:
    """One logit per image: positive for the target."""
    return perceptron(features, [width] * depth, 1)


def through_frozen(network: nn.Module, inputs: Tensor) -> Tensor:
    """The network's output, whose gradient reaches the inputs but not the network."""
    frozen = {name: value.detach() for name, value in network.named_parameters()}
    return functional_call(network, frozen, inputs)
