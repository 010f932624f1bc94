"""The interface between a method and the training loop."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import hparam
from dabench.methods.losses import pose_loss
from dabench.methods.networks.backbones import Encoder
from dabench.methods.networks.heads import Prediction, TaskHead
from dabench.methods.schedules import SCHEDULES, Schedule

POSE_WEIGHT = 0.125  # ξ in the DSN paper

# The loop minimises the sum of these terms. A value without a gradient is only logged.
Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Settings:
    """What every method has. A task's recipe overrides these defaults."""

    setting: str = hparam("dg", "what the method may see: dg, da or supervised")
    backbone: str = hparam("lenet", "the feature extractor")
    freeze_bn: bool = hparam(False, "keep the backbone's batch-norm statistics fixed")
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = hparam("adam", "momentum is 0.9")
    lr: float = hparam(1e-3, "learning rate", gt=0)
    lr_schedule: Schedule = hparam("constant", "how the learning rate falls")
    weight_decay: float = hparam(0.0, "weight decay", ge=0)


@dataclass(frozen=True)
class Problem:
    """All that a method is told about its task."""

    classes: int
    channels: int
    image_size: int
    steps: int
    sources: int = 1
    pose: bool = False
    pretrained: Mapping[str, Tensor] | None = None  # the backbone's weights


@dataclass(frozen=True)
class Labelled:
    images: Tensor  # floats in [0, 1]
    labels: Tensor
    poses: Tensor | None = None


@dataclass(frozen=True)
class Batch:
    step: int  # from 0
    progress: float  # step / steps
    source: Labelled  # one equal run of images a source domain
    unlabelled: Tensor | None = None

    @property
    def target(self) -> Tensor:
        if self.unlabelled is None:
            raise RuntimeError("Only a method whose setting is 'da' is given target images.")
        return self.unlabelled


@dataclass(frozen=True)
class Group:
    """Parameters that share a learning rate."""

    parameters: Iterable[nn.Parameter]
    lr: float
    beta1: float = 0.9  # Adam's β₁, or SGD's momentum


class Method(nn.Module):
    """An encoder, a task head and an objective. A subclass gives `losses`."""

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when a change moves the method's numbers
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # defaults by suite or task
    cost: ClassVar[float] = 1  # a step's rough time against source-only's; long trials start first
    # False where source validation cannot see the adaptation, and so cannot rank configurations.
    source_validates: ClassVar[bool] = True

    settings: Settings  # a subclass names its own settings class here

    def __init__(self, settings: Settings, problem: Problem) -> None:
        super().__init__()
        self.settings, self.problem = settings, problem
        self.encoder = Encoder(
            settings.backbone, problem.channels, problem.image_size, problem.pretrained
        )
        self.head = TaskHead(self.encoder.width, problem.classes, problem.pose)

    @classmethod
    def defaults(cls, suite: str, task: str, backbone: str) -> dict[str, Any]:
        """Where this method departs from the recipe of a task, whose backbone is given."""
        return {**cls.presets.get(suite, {}), **cls.presets.get(f"{suite}/{task}", {})}

    @classmethod
    def objection(cls, settings: Any) -> str | None:
        """Why the method cannot run with these settings, if it cannot."""
        return None

    @property
    def warm_up_steps(self) -> int:
        """Checkpoints up to this step do not compete in selection."""
        return 0

    def losses(self, batch: Batch) -> Losses:
        raise NotImplementedError

    def predict(self, images: Tensor, domain: Literal["source", "target"]) -> Prediction:
        return self.head(self.encoder(images))

    def pictures(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Rows of images in [0, 1], by caption, that show what the trained method does to these."""
        return {}

    def groups(self) -> list[Group]:
        return [Group(self.parameters(), self.settings.lr)]

    def lr_factor(self, step: int) -> float:
        return SCHEDULES[self.settings.lr_schedule](step / self.problem.steps)

    def task_losses(self, features: Tensor, truth: Labelled) -> Losses:
        prediction = self.head(features)
        losses = {"class": F.cross_entropy(prediction.logits, truth.labels)}
        if truth.poses is not None:
            losses["pose"] = POSE_WEIGHT * pose_loss(prediction.poses, truth.poses)
        return losses

    def encode_both(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Source and target features from one pass, so that they share batch-norm statistics."""
        features = self.encoder(torch.cat([batch.source.images, batch.target]))
        return features[: -len(batch.target)], features[-len(batch.target) :]

    def steps_in(self, fraction: float) -> int:
        """The length of a first stage: at least one step, leaving at least one."""
        steps = self.problem.steps
        return min(max(round(fraction * steps), 1), steps - 1) if fraction else 0

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.settings.freeze_bn:
            for module in self.encoder.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self
