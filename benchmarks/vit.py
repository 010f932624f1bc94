"""A plugin with torchvision's ViT, because `make gpu-check` must run without timm."""

from torch import Tensor, nn
from torchvision.models import VisionTransformer

from dabench.methods import Network


class ViT(Network):
    """ViT-B/16, for images of 224 pixels."""

    name = "vit_b_16"
    size, depth = 224, 12

    def __init__(self) -> None:
        super().__init__()
        self.vit = VisionTransformer(self.size, 16, self.depth, 12, 768, 3072)
        self.vit.heads = nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        return self.vit(images)


class ShortViT(ViT):
    name = "short_vit"
    size, depth = 32, 1
