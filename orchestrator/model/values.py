"""An exported model reads its target's own values, where those were no plain 8-bit pictures."""

import torch
from torch import Tensor, nn

from dabench.datasets.pictures.bands import PLAIN
from dabench.datasets.pictures.scales import Scale
from dabench.orchestrator.model.classifier import Classifier


class FromValues(nn.Module):
    """From float32 values to class probabilities. It scales them as `scales.eight_bit` does."""

    def __init__(self, classifier: Classifier, scale: Scale) -> None:
        super().__init__()
        self.classifier, self.black, self.white = classifier, scale.black, scale.white

    def forward(self, images: Tensor) -> Tensor:
        known = torch.where(images.isnan(), float(self.black), images)
        levels = (known - self.black) * (255 / (self.white - self.black))
        return self.classifier(levels.clamp(0, 255).round())


def export_scale(classifier: Classifier) -> Scale | None:
    """The scale of most of the target's images. None if they were plain pictures."""
    scales = [Scale(*scale) for scale in classifier.inputs.scales]
    return scales[0] if scales and scales[0].kind != PLAIN else None


def as_exported(classifier: Classifier) -> nn.Module:
    scale = export_scale(classifier)
    return FromValues(classifier, scale) if scale else classifier


def as_input(levels: Tensor, classifier: Classifier) -> Tensor:
    """What the exported model is given for these uint8 images."""
    scale = export_scale(classifier)
    return scale.black + levels * ((scale.white - scale.black) / 255) if scale else levels
