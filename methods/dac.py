"""Lee, Bae and Kim, "Decompose, Adjust, Compose", CVPR 2023.

Plain cross-entropy on the sources, in a ResNet whose normalisation removes style (a feature map's
amplitudes) and keeps content (its phases). The layers are in `networks/dac_norms.py`.
"""

from dataclasses import dataclass
from typing import Any, Literal

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Problem, Settings
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.dac_norms import SCNorm, Transform, convert_resnet


@dataclass(frozen=True)
class DACSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")
    transform: Transform = hparam("exact", "the closed forms, or the paper's literal FFTs")


@dataclass(frozen=True)
class DACSCSettings(DACSettings):
    content_lambda: float = hparam(0.5, "CCNorm's λ: 0 is PCNorm, 1 batch norm", ge=0, le=1)


class DAC(Method):
    settings: DACSettings

    @classmethod
    def defaults(cls, suite: str, task: str, backbone: str) -> dict[str, Any]:
        usual = find_backbone(backbone)
        resnet = backbone if usual.residual else "resnet8" if usual.small else "resnet50"
        return {"backbone": resnet} | super().defaults(suite, task, backbone)

    @classmethod
    def objection(cls, settings: DACSettings) -> str | None:
        if find_backbone(settings.backbone).residual:
            return None
        return f"it replaces layers of a ResNet, and {settings.backbone} is not one"

    def losses(self, batch: Batch) -> Losses:
        return self.task_losses(self.encoder(batch.source.images), batch.source)


class DACP(DAC):
    """A ResNet with PCNorm on its shortcuts (Lee et al. 2023)"""

    name = "dac_p"

    def __init__(self, settings: DACSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        convert_resnet(self.encoder.network, "p", transform=settings.transform)


class DACSC(DAC):
    """A ResNet with CCNorm on its shortcuts and SCNorm between its stages (Lee et al. 2023)"""

    name = "dac_sc"
    settings: DACSCSettings

    def __init__(self, settings: DACSCSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        convert_resnet(
            self.encoder.network,
            "sc",
            content_lambda=settings.content_lambda,
            transform=settings.transform,
        )

    def losses(self, batch: Batch) -> Losses:
        layers = (module for module in self.modules() if isinstance(module, SCNorm))
        return super().losses(batch) | {
            f"style_lambda_{stage}": layer.shares()[0].detach()
            for stage, layer in enumerate(layers, start=1)
        }
