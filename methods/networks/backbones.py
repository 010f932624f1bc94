"""Feature extractors by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from dabench.methods.networks import small
from dabench.names import choose

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Backbone:
    name: str
    build: Callable[[int, int], nn.Module]  # from the images' channels and size
    smallest_image: int
    small: bool = True  # else an ImageNet network: RGB input, pretrained by default
    residual: bool = False


def _torchvision(name: str, channels: int, size: int) -> nn.Module:
    from torchvision.models import get_model

    network = get_model(name)
    if hasattr(network, "fc"):
        network.fc = nn.Identity()
    else:
        network.classifier[-1] = nn.Identity()
    return network


def _imagenet(name: str, smallest_image: int, residual: bool = False) -> Backbone:
    return Backbone(name, partial(_torchvision, name), smallest_image, False, residual)


BACKBONES = {
    backbone.name: backbone
    for backbone in (
        Backbone("lenet", small.lenet, 16),
        Backbone("dann_mnist", small.dann_mnist, 16),
        Backbone("dann_svhn", small.dann_svhn, 23),
        Backbone("dann_gtsrb", small.dann_gtsrb, 32),
        Backbone("dsn_pose", small.dsn_pose, 4),
        Backbone("resnet8", small.resnet8, 9, residual=True),
        _imagenet("alexnet", 63),
        _imagenet("vgg16", 32),
        _imagenet("resnet18", 32, residual=True),
        _imagenet("resnet50", 32, residual=True),
    )
}


def find_backbone(typed: str) -> Backbone:
    return BACKBONES[choose(typed, BACKBONES, "backbone")]


class Encoder(nn.Module):
    """From images in [0, 1] to one feature vector each."""

    def __init__(
        self, name: str, channels: int, size: int, pretrained: Mapping[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        backbone = find_backbone(name)
        self.network = backbone.build(channels, size)
        if pretrained is not None:
            self.network.load_state_dict(pretrained)
        # Broadcasting against three channels also turns grey into RGB.
        mean, std = ((0.5,), (0.5,)) if backbone.small else (IMAGENET_MEAN, IMAGENET_STD)
        self.mean = nn.Buffer(torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.std = nn.Buffer(torch.tensor(std).view(-1, 1, 1), persistent=False)
        self.channels = channels if backbone.small else 3  # ImageNet networks take no depth
        with torch.no_grad():
            self.width: int = self.eval()(torch.zeros(1, channels, size, size)).shape[1]
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images[:, : self.channels] - self.mean) / self.std)
