"""A backbone, with what a trial's settings add to it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor, nn

from dabench.methods.networks.backbones import Tap, Weights, find_backbone
from dabench.methods.networks.backbones.base import TEXT_TOWER
from dabench.methods.networks.lora import FIXED
from dabench.methods.networks.text_head import Adapter


class Encoder(nn.Module):
    """From images in [0, 1] to one feature vector each: `network`, `dense`, then `neck`."""

    def __init__(
        self, name: str, channels: int, size: int, pretrained: Mapping[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.backbone = backbone = find_backbone(name)
        self.network = backbone.build(channels, size)
        if pretrained is not None:
            own = {name: pretrained[name] for name in pretrained if not name.startswith(TEXT_TOWER)}
            self.network.load_state_dict(own)
        self.dense: nn.Module = nn.Sequential()  # the backbone's own fully connected layers
        if backbone.plain:
            self.dense = self.network.get_submodule("classifier")
            self.network.classifier = nn.Identity()
        self.neck = nn.Sequential()
        # Broadcasting against three channels also turns grey into RGB.
        self.mean = nn.Buffer(torch.tensor(backbone.mean).view(-1, 1, 1), persistent=False)
        self.std = nn.Buffer(torch.tensor(backbone.std).view(-1, 1, 1), persistent=False)
        self.channels = channels if backbone.small else 3  # ImageNet networks take no depth
        with torch.no_grad():
            maps = self.eval().convolve(torch.zeros(1, channels, size, size))
            self.convolved_width: int = maps.shape[1]
            self.width: int = self.finish(maps).shape[1]
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        return self.finish(self.convolve(images))

    def convolve(self, images: Tensor) -> Tensor:
        """The last convolution's maps as a vector: flattened, or pooled as a ResNet does."""
        return self.network((images[:, : self.channels] - self.mean) / self.std)

    def tapped(self, images: Tensor, tap: Tap) -> Tensor:
        """The features, with `tap(stage, maps)` called after each of the backbone's stages.

        Stages count from 1, and a stem is 0. If the tap returns a tensor, that replaces the maps.
        """
        with self.backbone.tapping(self.network, tap):
            return self.finish(Encoder.convolve(self, images))  # a compiled copy would skip hooks

    def finish(self, convolved: Tensor) -> Tensor:
        return self.neck(self.dense(convolved))

    def extend(self, bottleneck: int, norm: bool, dropout: float, beside: bool = False) -> None:
        if bottleneck and beside:
            self.neck.append(Adapter(self.width, bottleneck, norm))
        elif bottleneck:
            self.neck.append(nn.Linear(self.width, bottleneck))
            if norm:
                self.neck.extend([nn.BatchNorm1d(bottleneck), nn.ReLU(inplace=True)])
            self.width = bottleneck
        if dropout:
            self.neck.append(nn.Dropout(dropout))

    def stages(self) -> list[Weights]:
        """The backbone's parameters, from input to output."""
        stages = [*self.backbone.stages(self.network), list(self.dense.parameters())]
        return [stage for stage in stages if stage]

    def backbone_parameters(self) -> list[nn.Parameter]:
        return [*self.network.parameters(), *self.dense.parameters()]

    def freeze(self, stages: int) -> None:
        """Fix the weights of the first stages, so that no backward pass enters them."""
        for stage in self.stages()[:stages]:
            for parameter in stage:
                parameter.requires_grad = False

    def remove_dropout(self) -> None:
        """Of the backbone's own layers."""
        for module in (*self.network.modules(), *self.dense.modules()):
            if isinstance(module, nn.Dropout | nn.Dropout2d):
                module.p = 0.0

    def name_of(self, pretrained: str) -> str:
        """What this module calls a tensor of the backbone's pretrained file."""
        if self.backbone.plain and pretrained.startswith("classifier."):
            return pretrained.replace("classifier", "dense", 1)
        layer, _, tensor = pretrained.rpartition(".")
        with suppress(AttributeError):
            self.network.get_submodule(f"{layer}.{FIXED}")  # LoRA has wrapped it
            return f"network.{layer}.{FIXED}.{tensor}"
        return f"network.{pretrained}"


class FrozenEncoder(Encoder):
    """The layers above a frozen backbone. It is called with the backbone's stored features."""

    def __init__(self, name: str, width: int) -> None:
        nn.Module.__init__(self)
        self.backbone = find_backbone(name)
        self.network, self.dense, self.neck = nn.Sequential(), nn.Sequential(), nn.Sequential()
        self.convolved_width = self.width = width

    def convolve(self, images: Tensor) -> Tensor:
        return images

    def tapped(self, images: Tensor, tap: Tap) -> Tensor:
        raise RuntimeError("Frozen features have no maps. Give the method `needs_pixels = True`.")

    def stages(self) -> list[Weights]:
        return []


def all_frozen(backbone: str, frozen_stages: int) -> bool:
    return bool(frozen_stages) and frozen_stages >= stage_count(backbone)


@cache
def stage_count(backbone: str) -> int:
    return find_backbone(backbone).stage_count()
