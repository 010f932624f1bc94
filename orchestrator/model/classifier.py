"""A trained method behind the preprocessing that its target's images went through."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.datasets.loading.batches import View
from dabench.datasets.loading.colour import LUMA
from dabench.methods import Method
from dabench.orchestrator.trial.answers import probabilities
from dabench.orchestrator.trial.inputs import Inputs


class Classifier(nn.Module):
    """From uint8 images of any size, N × 3 × H × W (4 with depth), to class probabilities."""

    def __init__(
        self,
        method: Method,
        inputs: Inputs,
        classes: list[str],
        view: View,
        frozen: nn.Module,
        unknown_below: float = 0,
        feature_folder: str = "",
    ) -> None:
        """`frozen` is the backbone of a method that trained on its features, else the identity.

        `feature_folder` is where a data folder keeps that backbone's features.
        """
        super().__init__()
        self.view, self.frozen = view, frozen
        self.method, self.inputs, self.classes = method, inputs, classes
        self.unknown_below, self.feature_folder = unknown_below, feature_folder
        self.channels = max(inputs.channels, 3)
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        height, width, stored_channels = self.inputs.stored_shape
        levels = F.interpolate(images.float(), (height, width), mode="bilinear", antialias=True)
        if stored_channels == 1:
            grey = sum(share * levels[:, i : i + 1] for i, share in enumerate(LUMA))
            levels = torch.as_tensor(grey).expand(-1, self.inputs.channels, -1, -1)
        return self.classify(self.frozen(self.view.plain(levels.round() / 255)))

    def classify(self, seen: Tensor) -> Tensor:
        """From what the method sees: images, or the frozen backbone's features."""
        logits = self.method.predict(seen, "target").logits
        return probabilities(logits, len(self.classes), self.unknown_below)
