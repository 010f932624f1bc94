"""Lee, Bae and Kim, "Decompose, Adjust, Compose", CVPR 2023.

Plain cross-entropy on the sources, in a ResNet whose normalisation removes style (a feature map's
amplitudes) and keeps content (its phases). The layers are in `networks/dac_norms.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import torch

from dabench.hparams import Uniform, hparam
from dabench.methods.base import Batch, Losses, Method, Problem, Settings
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.dac_norms import SCNorm, Transform
from dabench.methods.networks.dac_resnet import (
    ContentPosition,
    StylePosition,
    convert_resnet,
    stages_of,
)

Stages = Literal["paper"] | int  # one digit per stage: 134 is stages 1, 3 and 4; 0 is none


@dataclass(frozen=True)
class DACSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    transform: Transform = hparam("exact", "the closed forms, or the paper's literal FFTs")
    content_stages: Stages = hparam("paper", "stages with PCNorm or CCNorm, such as 134; 0: none")
    content_position: ContentPosition = hparam("shortcut", "their place in a stage's first block")


@dataclass(frozen=True)
class DACSCSettings(DACSettings):
    content_lambda: float = hparam(
        0.5, "CCNorm's λ: 0 is PCNorm, 1 batch norm", Uniform(0, 1), ge=0, le=1
    )
    style_stages: Stages = hparam("paper", "stages with SCNorm, such as 12; 0: none")
    style_position: StylePosition = hparam("stage", "SCNorm follows a stage, or each of its blocks")


class DAC(Method):
    needs_pixels = True
    settings: DACSettings

    @classmethod
    def needs(cls, settings: DACSettings, scopes: Sequence[str]) -> dict[str, Any]:
        usual = find_backbone(settings.backbone)
        return {} if usual.residual else {"backbone": "resnet8" if usual.small else "resnet50"}

    @classmethod
    def objection(cls, settings: DACSettings) -> str | None:
        if not find_backbone(settings.backbone).residual:
            return f"it replaces layers of a ResNet, and {settings.backbone} is not one"
        for key in ("content_stages", "style_stages"):
            if isinstance(stages := getattr(settings, key, "paper"), int) and stages:
                count = _stage_count(settings.backbone)
                if stages < 0 or not all(1 <= stage <= count for stage in _numbers(stages) or ()):
                    return f"{key} is {stages}, and {settings.backbone} has stages 1 to {count}"
        return None

    @classmethod
    def part_versions(cls, settings: DACSettings) -> dict[str, int]:
        averaged = settings.transform == "fft" and settings.weight_average != "none"
        return {"averaged FFT norms": 2} if averaged else {}

    def losses(self, batch: Batch) -> Losses:
        return self.source_losses(batch)


class DACP(DAC):
    """A ResNet with PCNorm on its shortcuts (Lee et al. 2023)"""

    name = "dac_p"
    title = "DAC-P"

    def __init__(self, settings: DACSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        convert_resnet(
            self.encoder.network,
            "p",
            transform=settings.transform,
            content_stages=_numbers(settings.content_stages),
            content_position=settings.content_position,
        )


class DACSC(DAC):
    """A ResNet with CCNorm on its shortcuts and SCNorm between its stages (Lee et al. 2023)"""

    name = "dac_sc"
    title = "DAC-SC"
    settings: DACSCSettings

    def __init__(self, settings: DACSCSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        convert_resnet(
            self.encoder.network,
            "sc",
            content_lambda=settings.content_lambda,
            transform=settings.transform,
            content_stages=_numbers(settings.content_stages),
            content_position=settings.content_position,
            style_stages=_numbers(settings.style_stages),
            style_position=settings.style_position,
        )
        self.style_norms = [module for module in self.modules() if isinstance(module, SCNorm)]

    def losses(self, batch: Batch) -> Losses:
        return super().losses(batch) | {
            f"style_lambda_{number}": layer.shares()[0].detach()
            for number, layer in enumerate(self.style_norms, start=1)
        }


def _numbers(stages: Stages) -> list[int] | None:
    return None if stages == "paper" else [int(digit) for digit in str(stages or "")]


@cache
def _stage_count(backbone: str) -> int:
    with torch.device("meta"):
        return len(stages_of(find_backbone(backbone).build(3, 224)))
