"""Wortsman et al., "Robust Fine-Tuning of Zero-Shot Models", CVPR 2022.

Train the zero-shot model θ₀ on the sources, and mix the result θ₁ back with it:

    θ = (1 − α)·θ₀ + α·θ₁

On frozen features only the head trains, so this mixes the two models' logits.
"""

from dataclasses import dataclass
from typing import Literal

import torch

from dabench.hparams import hparam
from dabench.methods.base import Problem, Settings
from dabench.methods.batch import Batch, Data, Losses
from dabench.methods.stage import Stage
from dabench.methods.vision_language._base import FromText


@dataclass(frozen=True)
class WiSEFTSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "the sources only")
    trained_share: float = hparam(0.5, "α, the trained weights' share in the mix", ge=0, le=1)


class WiSEFT(FromText):
    """A model that starts from the text, and is mixed back with it (Wortsman et al. 2022)"""

    name = "wise_ft"
    title = "WiSE-FT"
    settings: WiSEFTSettings

    def __init__(self, settings: WiSEFTSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        fixed = {name for name, weight in self.named_parameters() if not weight.requires_grad}
        self.start = {
            name: tensor.clone()
            for name, tensor in self.state_dict().items()
            if tensor.is_floating_point() and name not in fixed
        }

    @classmethod
    def objection(cls, settings: WiSEFTSettings) -> str | None:
        if settings.weight_average != "none":
            return "`weight_average` would replace its mix of the weights"
        return super().objection(settings)

    @classmethod
    def plan_stages(cls, settings: WiSEFTSettings, steps: int) -> list[Stage]:
        return [Stage(end=cls.mix)]

    @property
    def warm_up_steps(self) -> int:
        """Only the last step's weights are mixed."""
        return self.problem.steps - 1

    def losses(self, batch: Batch) -> Losses:
        return self.source_losses(batch)

    @torch.no_grad()
    def mix(self, data: Data) -> None:
        trained = self.state_dict()
        for name, start in self.start.items():
            trained[name].lerp_(start.to(trained[name]), 1 - self.settings.trained_share)
