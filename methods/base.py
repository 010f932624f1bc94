"""The interface between a method and the training loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.common_keys import Settings
from dabench.methods.batch import Batch, Labelled, Losses
from dabench.methods.losses import linear_pose_loss, log_pose_loss
from dabench.methods.networks.encoder import Encoder, FrozenEncoder
from dabench.methods.networks.heads import Prediction, TaskHead
from dabench.methods.networks.lora import add_lora
from dabench.methods.networks.text_head import TextClassifier
from dabench.methods.normalisation import SourceNorms, frozen_norms
from dabench.methods.optimizer import Group
from dabench.methods.schedules import SCHEDULES
from dabench.methods.stage import SourceStage, Stage, first_steps
from dabench.methods.timeline import Timeline, timeline_of

T = TypeVar("T")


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
    target_images: int = 0  # how many it may adapt on; `Batch.target_rows` indexes them
    # With `frozen`, the length of the backbone's feature vectors, which then stand in for images.
    frozen_width: int = 0
    class_names: Sequence[str] = ()  # as they are stored; with `text_head`, the readable ones
    text: Tensor | None = None  # with `text_head`, each class's embedding, of length 1


class Method(nn.Module):
    """An encoder, a task head and an objective. A subclass gives `losses` or `plan_stages`."""

    name: ClassVar[str]
    title: ClassVar[str]  # as papers print it; by default, its name
    version: ClassVar[int] = 1  # raise it when a change moves the method's numbers
    # Defaults for its own keys: by recipe, suite or task, and then by "protocol NAME".
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # Common keys that it starts from. They count as given by the user, who may override them.
    assumes: ClassVar[Mapping[str, Any]] = {}
    # The target labels that chose its defaults, in words, by suite or by suite/domain.
    tuned_on: ClassVar[Mapping[str, str]] = {}
    cost: ClassVar[float] = 1  # a step's rough time, where source-only's is 1
    trains: ClassVar[bool] = True  # if not, it needs no labelled source, and gets no baseline
    # False where source validation cannot see the adaptation, and so cannot rank configurations.
    source_validates: ClassVar[bool] = True
    # Whether it works on images or on the backbone's inner maps, which frozen features do not have.
    needs_pixels: ClassVar[bool] = False
    # Whether it adapts by moving the features, so that some layer below the head must train.
    adapts_features: ClassVar[bool] = False
    # Whether its logits end with one for `unknown`. By default it then gets no threshold.
    answers_unknown: ClassVar[bool] = False

    settings: Settings  # a subclass names its own settings class here
    _encoded: Sequence[Tensor] = ()

    def __init__(self, settings: Settings, problem: Problem) -> None:
        super().__init__()
        self.settings, self.problem = settings, problem
        self.encoder: Encoder = (
            FrozenEncoder(settings.backbone, problem.frozen_width)
            if problem.frozen_width
            else Encoder(
                settings.backbone, problem.channels, problem.image_size, problem.pretrained
            )
        )
        if settings.lora_rank:
            add_lora(self.encoder.network, settings.lora_rank)
        self.encoder.freeze(settings.frozen_stages)
        if not settings.backbone_dropout:
            self.encoder.remove_dropout()
        neck = settings.bottleneck, settings.bottleneck_norm, settings.dropout
        self.encoder.extend(*neck, beside=settings.text_head)
        self.head = TaskHead(
            self.encoder.width, problem.classes, problem.pose, self.encoder.backbone.label_head
        )
        if settings.text_head:
            self.head.classifier = TextClassifier(self.encoder.width, problem.classes, problem.text)
        self.source_norms = SourceNorms()
        self.register_load_state_dict_pre_hook(_skip_source_statistics)

    @classmethod
    def needs(cls, settings: Any, scopes: Sequence[str]) -> dict[str, Any]:
        """Common keys in which it must leave the task's recipe. Its baseline then gets them too.

        `scopes` are the names by which `presets` apply to this task.
        """
        return {}

    @classmethod
    def objection(cls, settings: Any) -> str | None:
        """Why the method cannot run with these settings, if it cannot."""
        return None

    @classmethod
    def takes_target_statistics(cls, settings: Any) -> bool:
        """Whether it gives batch norm the target's statistics itself, whatever `passes` is."""
        return False

    @classmethod
    def part_versions(cls, settings: Any) -> dict[str, int]:
        """As `version`, for a change that moves its numbers only with some settings."""
        return {}

    @classmethod
    def fewest_sources(cls, settings: Any) -> int:
        return int(cls.trains)

    @classmethod
    def plan_stages(cls, settings: Any, steps: int) -> list[Stage]:
        """The stages of a trial with this many steps. By default, one that minimises `losses`."""
        return [Stage()]

    @cached_property
    def stage_timeline(self) -> Timeline:
        return timeline_of(type(self), self.settings, self.problem.steps)

    @property
    def warm_up_steps(self) -> int:
        """Checkpoints up to this step do not compete in selection: by default, a source stage's."""
        first, *later = self.stage_timeline.spans
        if later and isinstance(first.stage, SourceStage):
            return min(first.stop, self.problem.steps - 1)
        return 0

    def losses(self, batch: Batch) -> Losses:
        """What a stage minimises, unless it names other losses."""
        raise NotImplementedError(f"{type(self).__name__} must define `losses`.")

    def step_losses(self, batch: Batch) -> Losses:
        self._encoded = ()
        of_stage = self.stage_timeline.at(batch.step).stage.losses
        return of_stage(self, batch) if of_stage else self.losses(batch)

    def predict(self, images: Tensor, domain: Literal["source", "target"]) -> Prediction:
        return self.head(self.encoder(images))

    def pictures(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Pictures for the report, made from these images: rows of values in [0, 1], by caption."""
        return {}

    def groups(self) -> list[Group]:
        return self.groups_of([self], self.settings.lr)

    def groups_of(self, modules: Iterable[nn.Module], lr: float, **options: float) -> list[Group]:
        """Two groups: new layers at `lr`, and backbones at `backbone_lr_ratio` times `lr`."""
        together = nn.ModuleList(modules)
        encoders = (module for module in together.modules() if isinstance(module, Encoder))
        old = dict.fromkeys(p for encoder in encoders for p in encoder.backbone_parameters())
        new = [parameter for parameter in together.parameters() if parameter not in old]
        ratio = self.settings.backbone_lr_ratio
        return [Group(list(old), lr * ratio, **options), Group(new, lr, **options)]

    def lr_factor(self, step: int) -> float:
        steps = self.stage_timeline.schedule_at(step)
        taken, rising = step - steps.start, self.settings.lr_warm_up * len(steps)
        risen = min((taken + 1) / rising, 1) if rising else 1
        return risen * SCHEDULES[self.settings.lr_schedule](taken, len(steps))

    def task_losses(self, features: Tensor, truth: Labelled) -> Losses:
        prediction = self.head(features)
        losses = {"class": F.cross_entropy(prediction.logits, truth.labels)}
        if truth.poses is not None:
            loss = {"log": log_pose_loss, "linear": linear_pose_loss}[self.settings.pose_loss]
            losses["pose"] = loss(prediction.poses, truth.poses)
        return losses

    def few_losses(self, features: Tensor, few: Labelled) -> Losses:
        """The task's losses on labelled target images, under names of their own."""
        return {f"target_{name}": loss for name, loss in self.task_losses(features, few).items()}

    def encode(
        self, source: Tensor, *others: Tensor, by: Callable[[Tensor], Tensor] | None = None
    ) -> Sequence[Tensor]:
        """Features of each set of images. In a joint pass they share batch-norm statistics."""
        features = joined(self.run_passes(by or self.encoder, source, *others))
        self._encoded = features.split([len(images) for images in (source, *others)])
        return self._encoded

    def last_features(self) -> Sequence[Tensor]:
        """What `encode` last gave in this step, so that a subclass can add a loss on it."""
        if not self._encoded:
            raise RuntimeError(
                f"{self.name} has not called `encode` in this step: call it yourself."
            )
        return self._encoded

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_encoded": ()}  # a step's tensors cannot be copied

    def run_passes(
        self, network: Callable[[Tensor], T], source: Tensor, *target: Tensor
    ) -> list[T]:
        """The output of each forward pass, under the policy in `normalisation.py`."""
        if self.settings.passes == "joint":
            return [*map(network, self.passes(source, *target))]
        with self.source_norms.source_pass():
            outputs = [*map(network, self.passes(source))]
        with self.source_norms.target_pass():
            return [*outputs, *map(network, target)]

    def passes(self, source: Tensor, *others: Tensor) -> list[Tensor]:
        """The images of each forward pass: one pass per domain, or one for all domains."""
        if self.settings.passes == "joint":
            return [joined([source, *others])]
        sources = self.problem.sources if self.settings.passes == "separate" else 1
        return [*source.chunk(sources), *others]

    def encode_both(self, batch: Batch) -> tuple[Tensor, Tensor]:
        source, target = self.encode(batch.source.images, batch.target)
        return source, target

    def source_losses(self, batch: Batch) -> Losses:
        """Plain supervised training on the sources."""
        [features] = self.encode(batch.source.images)
        return self.task_losses(features, batch.source)

    def steps_in(self, fraction: float) -> int:
        """The length of a first stage: at least one step, leaving at least one."""
        return first_steps(fraction, self.problem.steps)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        frozen_norms(self.encoder, self.settings).eval()
        self.source_norms.hold()
        return self


def _skip_source_statistics(method: Method, state: dict[str, Tensor], *_: object) -> None:
    """Only training keeps them: a stored model scores the target. AdaBN's were once `adapted`."""
    stored = {name for name in state if name.startswith("source_norms.") or name == "adapted"}
    for name in stored - method.state_dict().keys() if stored else ():
        del state[name]


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """As `torch.cat`, but a single tensor is not copied."""
    return tensors[0] if len(tensors) == 1 else torch.cat([*tensors])
