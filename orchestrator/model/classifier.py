"""A trained method, or a composite of several, behind the preprocessing of its target's images."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.datasets.loading.batches import View
from dabench.datasets.loading.colour import LUMA
from dabench.methods import Method
from dabench.methods.composite._base import TINY, Composite, mean_of, side_by_side
from dabench.orchestrator.model.familiar import Familiar
from dabench.orchestrator.trial.answers import probabilities
from dabench.orchestrator.trial.inputs import Inputs


class Sight(nn.Module):
    """What a method sees of an image: its pixels, or a frozen backbone's features."""

    def __init__(self, view: View, frozen: nn.Module | None = None, folder: str = "") -> None:
        """`folder` is where a data folder keeps that backbone's features."""
        super().__init__()
        self.view, self.frozen, self.folder = view, frozen or nn.Identity(), folder

    def forward(self, levels: Tensor) -> Tensor:
        return self.frozen(self.view.plain(levels / 255))


class Single(nn.Module):
    def __init__(self, method: Method, sight: int, answers: int) -> None:
        """`sight` is a position in the classifier's `sights`."""
        super().__init__()
        self.method, self.sights, self.answers = method, [sight], answers

    def forward(self, seen: Sequence[Tensor]) -> Tensor:
        return self.method.predict(seen[self.sights[0]], "target").logits[:, : self.answers]

    def features(self, seen: Sequence[Tensor]) -> Tensor:
        return self.method.predict(seen[self.sights[0]], "target").features.flatten(1)


class Composed(nn.Module):
    def __init__(self, model: Composite, parents: Sequence["Single | Composed"]) -> None:
        super().__init__()
        self.model, self.parents = model, nn.ModuleList(parents)
        self.sights: list[int] = [*dict.fromkeys(s for parent in parents for s in parent.sights)]

    def forward(self, seen: Sequence[Tensor]) -> Tensor:
        logits = mean_of([parent(seen) for parent in self.parents])
        if not self.model.needs_features:
            return self.model(logits, logits[:, :0])
        return self.model(logits, side_by_side([seen[at] for at in self.sights]))


class Classifier(nn.Module):
    """From uint8 images of any size, N × 3 × H × W (4 with depth), to class probabilities.

    An image passes each backbone once, however many of the model's parts read it.
    """

    def __init__(
        self,
        sights: Sequence[Sight],
        head: Single | Composed,
        inputs: Inputs,
        classes: list[str],
        unknown_below: float = 0,
        familiar: Sequence[Familiar] = (),
    ) -> None:
        super().__init__()
        self.sights, self.head = list(sights), head
        self._registered = nn.ModuleList(sights)
        self.inputs, self.classes, self.unknown_below = inputs, classes, unknown_below
        self.familiar = [*familiar]
        self.temperature: float | None = None  # set where target labels calibrate it
        self.channels = max(inputs.channels, 3)
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        levels = self.as_stored(images)
        return self.classify([sight(levels) for sight in self._registered])

    def as_stored(self, images: Tensor) -> Tensor:
        height, width, stored_channels = self.inputs.stored_shape
        levels = F.interpolate(images.float(), (height, width), mode="bilinear", antialias=True)
        if stored_channels == 1:
            grey = sum(share * levels[:, i : i + 1] for i, share in enumerate(LUMA))
            levels = torch.as_tensor(grey).expand(-1, self.inputs.channels, -1, -1)
        return levels.round()

    def classify(self, seen: Sequence[Tensor]) -> Tensor:
        shares = probabilities(self.head(seen), len(self.classes), self.unknown_below)
        if self.temperature is None:
            return shares
        return (shares.clamp(min=TINY).log() / self.temperature).softmax(1)
