"""What source-free methods share: a plain source stage, then one stage on the target alone."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from dabench.hparams import Around, hparam
from dabench.methods.adaptation._settings import ON_DSLR, ON_MNIST
from dabench.methods.base import Method, Settings
from dabench.methods.batch import Data
from dabench.methods.stage import SourceStage, Stage, first_steps


@dataclass(frozen=True)
class SourceFreeSettings(Settings):
    setting: Literal["source_free"] = hparam("source_free", "a source model, then the target alone")
    source_stage: float = hparam(0.5, "share of the steps that train the source model", gt=0, lt=1)
    target_lr_ratio: float = hparam(0.2, "the target stage's rate over `lr`", Around(5), gt=0)


class SourceFree(Method):
    source_validates = False
    tuned_on = ON_MNIST | ON_DSLR
    settings: SourceFreeSettings

    @staticmethod
    def after_source_stage(settings: SourceFreeSettings, steps: int, target: Stage) -> list[Stage]:
        """The target stage gets only the source model: no momentum, and a schedule of its own."""
        source = SourceStage(first_steps(settings.source_stage, steps))
        return [source, replace(target, restarts_schedule=True, resets_optimizer=True)]

    @property
    def target_steps(self) -> range:
        return range(self.stage_timeline.spans[0].stop, self.problem.steps)

    def lr_factor(self, step: int) -> float:
        ratio = self.settings.target_lr_ratio if step in self.target_steps else 1
        return ratio * super().lr_factor(step)

    @torch.no_grad()
    def survey_target(self, data: Data) -> tuple[Tensor, Tensor]:
        """Every target image's features and class probabilities, in evaluation mode."""
        self.eval()
        outputs = [self.predict(images, "target") for images in data.target()]
        features = torch.cat([output.features for output in outputs])
        return features.float(), torch.cat([output.logits for output in outputs]).float().softmax(1)
