"""A trained method behind the preprocessing that its target's images went through."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.datasets.augment import resize
from dabench.datasets.colour import LUMA
from dabench.methods import Method
from dabench.orchestrator.trial.inputs import Inputs


class Classifier(nn.Module):
    """From uint8 images of any size, N × 3 × H × W (4 with depth), to class probabilities."""

    def __init__(self, method: Method, inputs: Inputs, classes: list[str]) -> None:
        super().__init__()
        self.method, self.inputs, self.classes = method, inputs, classes
        self.channels = max(inputs.channels, 3)
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        height, width, stored_channels = self.inputs.stored_shape
        levels = F.interpolate(images.float(), (height, width), mode="bilinear", antialias=True)
        if stored_channels == 1:
            grey = sum(share * levels[:, i : i + 1] for i, share in enumerate(LUMA))
            levels = torch.as_tensor(grey).expand(-1, self.inputs.channels, -1, -1)
        seen = resize(levels.round() / 255, self.method.problem.image_size)
        return self.method.predict(seen, "target").logits.softmax(1)
