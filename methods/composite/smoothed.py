"""Zhou et al., "Learning with Local and Global Consistency", NIPS 2003.

    z(x) = (1 − α) p(x) + α · the mean of z over x's neighbours

Two target images are neighbours if each is among the other's 10 nearest in the frozen features.
Nothing here depends on how frequent a class is.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.methods.composite._base import TINY, Composite, Evidence

ALPHA = 0.9
NEIGHBOURS = 10
IMAGES_PER_NEIGHBOUR = 5  # a small target gets fewer neighbours, or all its images would be linked
ROUNDS = 50


class Smoothed(Composite):
    """A row's probabilities, shared among similar target images (Zhou et al. 2003)"""

    name = "smoothed"
    title = "Smoothed"
    needs_features = True
    centre: Tensor
    images: Tensor  # the target's features
    reach: Tensor  # per image, a cosine between that of its last neighbour and the next image's
    spread: Tensor  # per image, z

    def fit(self, target: Evidence) -> None:
        self.register_buffer("centre", target.features.mean(0))
        self.register_buffer("images", self._unit(target.features).half())
        parts = target.features.split(1024)
        self.register_buffer("reach", torch.cat([self._reach(self._cosines(p)) for p in parts]))
        links = torch.cat([self._links(part).to_sparse() for part in parts])
        alone = 1 - links.sum(1).to_dense()[:, None]
        z = p = target.logits.exp()
        for _ in range(ROUNDS):
            z = p + ALPHA * (links @ z + alone * p - p)
        self.register_buffer("spread", z)

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        links, p = self._links(features), logits.exp()
        z = p + ALPHA * (links @ self.spread - links.sum(1, keepdim=True) * p)
        return z.clamp(min=TINY).log()

    def _links(self, features: Tensor) -> Tensor:
        """Each image's weights for the target's images. They sum to 1, or to 0 if none is near."""
        cosines = self._cosines(features)
        mutual = ((cosines >= self._reach(cosines)[:, None]) & (cosines >= self.reach)).float()
        return mutual / mutual.sum(1, keepdim=True).clamp(min=1)

    def _reach(self, cosines: Tensor) -> Tensor:
        count = min(NEIGHBOURS, len(self.images) // IMAGES_PER_NEIGHBOUR) + 1  # with itself
        return cosines.topk(min(count + 1, len(self.images))).values[:, -2:].mean(1)

    def _cosines(self, features: Tensor) -> Tensor:
        return self._unit(features) @ self.images.float().T

    def _unit(self, features: Tensor) -> Tensor:
        return F.normalize(features - self.centre, dim=1)
