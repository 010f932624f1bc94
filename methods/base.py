"""The interface between a method and the training loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import Around, LogUniform, OneOf, hparam
from dabench.methods.losses import pose_loss
from dabench.methods.networks.encoder import Encoder
from dabench.methods.networks.heads import Prediction, TaskHead
from dabench.methods.schedules import SCHEDULES, Schedule

POSE_WEIGHT = 0.125  # ξ in the DSN paper

# The loop minimises the sum of these terms. A value without a gradient is only logged.
Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Settings:
    """What every method has. A task's recipe overrides these defaults."""

    setting: str = hparam("dg", "what the method may see: dg, da, semi or supervised")
    backbone: str = hparam("lenet", "the feature extractor")
    frozen_stages: int = hparam(0, "the backbone's first stages, whose weights stay fixed", ge=0)
    freeze_bn: bool = hparam(False, "keep the backbone's batch-norm statistics fixed")
    passes: Literal["joint", "separate"] = hparam("joint", "domains share a forward pass, or not")
    bottleneck: int = hparam(0, "units in a new layer after the backbone", ge=0, le=16384)
    bottleneck_norm: bool = hparam(True, "batch norm and ReLU follow the bottleneck")
    dropout: float = hparam(0.0, "dropout on the features", OneOf((0.0, 0.1, 0.5)), ge=0, lt=1)
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = hparam("adam", "momentum is 0.9")
    lr: float = hparam(1e-3, "learning rate", Around(5), gt=0)
    backbone_lr_ratio: float = hparam(1.0, "the backbone's learning rate over new layers'", gt=0)
    lr_schedule: Schedule = hparam("constant", "how the learning rate falls")
    weight_decay: float = hparam(0.0, "weight decay", LogUniform(1e-6, 1e-2), ge=0)
    beta1: float = hparam(0.9, "Adam's β₁", ge=0, lt=1)
    beta2: float = hparam(0.999, "Adam's β₂", ge=0, lt=1)


@dataclass(frozen=True)
class SemiSettings(Settings):
    """For a method that has a `semi` form."""

    target_labels: int = hparam(100, "labelled target images in the setting `semi`", ge=1)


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
    progress: Tensor  # step / steps; a tensor, so that a compiled step is not compiled anew
    source: Labelled  # one equal run of images a source domain
    unlabelled: Tensor | None = None
    few: Labelled | None = None  # target images with their labels, in the setting `semi`
    recall: Callable[[nn.Module, int], Tensor | None] | None = None  # see `frozen_features`

    @property
    def target(self) -> Tensor:
        if self.unlabelled is None:
            raise RuntimeError("Only a method whose setting is 'da' is given target images.")
        return self.unlabelled

    @torch.no_grad()
    def frozen_features(self, network: nn.Module, steps: int) -> Tensor:
        """The source images through a network that stays as it is for this many steps in all.

        Where that saves work, each image goes through only once.
        """
        recalled = self.recall(network, steps) if self.recall else None
        return network(self.source.images) if recalled is None else recalled


@dataclass(frozen=True)
class Group:
    """Parameters that share a learning rate. What is None follows the method's settings."""

    parameters: Iterable[nn.Parameter]
    lr: float
    beta1: float | None = None
    weight_decay: float | None = None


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
        self.encoder.freeze(settings.frozen_stages)
        self.encoder.extend(settings.bottleneck, settings.bottleneck_norm, settings.dropout)
        self.head = TaskHead(
            self.encoder.width, problem.classes, problem.pose, self.encoder.backbone.label_head
        )

    @classmethod
    def defaults(cls, suite: str, task: str, backbone: str) -> dict[str, Any]:
        """Where this method departs from the recipe of a task, whose backbone is given."""
        return {**cls.presets.get(suite, {}), **cls.presets.get(f"{suite}/{task}", {})}

    @classmethod
    def objection(cls, settings: Any) -> str | None:
        """Why the method cannot run with these settings, if it cannot."""
        return None

    @classmethod
    def fewest_sources(cls, settings: Any) -> int:
        return 1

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
        return self.groups_of([self], self.settings.lr)

    def groups_of(self, modules: Iterable[nn.Module], lr: float, **options: float) -> list[Group]:
        """New layers at this rate, and a backbone's at `backbone_lr_ratio` times it."""
        together = nn.ModuleList(modules)
        encoders = (module for module in together.modules() if isinstance(module, Encoder))
        old = dict.fromkeys(p for encoder in encoders for p in encoder.backbone_parameters())
        new = [parameter for parameter in together.parameters() if parameter not in old]
        ratio = self.settings.backbone_lr_ratio
        return [Group(list(old), lr * ratio, **options), Group(new, lr, **options)]

    def lr_factor(self, step: int) -> float:
        return SCHEDULES[self.settings.lr_schedule](step, self.problem.steps)

    def task_losses(self, features: Tensor, truth: Labelled) -> Losses:
        prediction = self.head(features)
        losses = {"class": F.cross_entropy(prediction.logits, truth.labels)}
        if truth.poses is not None:
            losses["pose"] = POSE_WEIGHT * pose_loss(prediction.poses, truth.poses)
        return losses

    def few_losses(self, features: Tensor, few: Labelled) -> Losses:
        """The task's losses on labelled target images, under names of their own."""
        return {f"target_{name}": loss for name, loss in self.task_losses(features, few).items()}

    def encode(
        self, source: Tensor, *others: Tensor, by: Callable[[Tensor], Tensor] | None = None
    ) -> Sequence[Tensor]:
        """Features of each set of images. In a joint pass they share batch-norm statistics."""
        features = joined([*map(by or self.encoder, self.passes(source, *others))])
        return features.split([len(images) for images in (source, *others)])

    def passes(self, source: Tensor, *others: Tensor) -> list[Tensor]:
        """The images of each forward pass: one domain's, or all."""
        if self.settings.passes == "separate":
            return [*source.chunk(self.problem.sources), *others]
        return [joined([source, *others])]

    def encode_both(self, batch: Batch) -> tuple[Tensor, Tensor]:
        source, target = self.encode(batch.source.images, batch.target)
        return source, target

    def source_losses(self, batch: Batch) -> Losses:
        """Plain supervised training on the sources."""
        [features] = self.encode(batch.source.images)
        return self.task_losses(features, batch.source)

    def steps_in(self, fraction: float) -> int:
        """The length of a first stage: at least one step, leaving at least one."""
        steps = self.problem.steps
        return min(max(round(fraction * steps), 1), steps - 1) if fraction else 0

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.settings.freeze_bn:
            self.encoder.hold_statistics()
        return self


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """`torch.cat`, which copies nothing when there is only one."""
    return tensors[0] if len(tensors) == 1 else torch.cat([*tensors])
