"""Liu and Tuzel, "Coupled Generative Adversarial Networks", NeurIPS 2016.

Two generators share all but their last layer, so one noise vector draws one thing in both domains.
Two discriminators share all but their first layer, and a classifier on top:

    L_D = −E log D(x) − E log(1 − D(G(z))) + 10·CE(source) + 0.01·E‖f_s(G_s(z)) − f_t(G_t(z))‖²
    L_G = −E log D(G(z))

Each GAN term is a mean over both domains.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from dabench.hparams import Around, hparam
from dabench.methods.adaptation._settings import ON_MNIST
from dabench.methods.base import Batch, Group, Losses, Method, Problem, Settings
from dabench.methods.losses import domain_loss
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.generator import NOISE, CoupledGenerator
from dabench.methods.networks.heads import Prediction, through_frozen
from dabench.methods.normalisation import norms_in

# Dropout's noise would hide the distance within a pair of fakes.
PAPER: dict[str, Any] = {
    "optimizer": "adam",
    "lr": 2e-4,
    "beta1": 0.5,
    "weight_decay": 5e-4,
    "backbone_dropout": False,
}
# The paper's network, for a tenth of its training images, which is too few at its learning rate.
SHORT_SCHEDULE: dict[str, Any] = {
    **{"backbone": "lenet", "bottleneck": 0, "augment": "shift", "passes": "joint"},
    **{"steps": 4000, "batch_size": 16, "lr": 1e-3, "lr_schedule": "cosine"},
}


@dataclass(frozen=True)
class CoGANSettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    task_weight: float = hparam(10.0, "weight of the source's task loss", Around(3), gt=0)
    pair_weight: float = hparam(0.01, "weight of a fake pair's feature distance", Around(10), ge=0)
    generator_width: int = hparam(128, "maps in the generators' last shared layer", ge=1, le=1024)
    generator_lr_ratio: float = hparam(
        1.0, "the generators' learning rate over the discriminators'", before=1.0, gt=0
    )


class CoGAN(Method):
    """Coupled GANs whose discriminators share a classifier (Liu and Tuzel 2016)"""

    name = "cogan"
    title = "CoGAN"
    version = 4
    cost = 10
    needs_pixels = True
    # With a LeNet, generators as wide as the paper's would be nearly all of the work.
    presets: ClassVar = {
        "quickstart": {"generator_width": 16},
        # Narrow generators fall behind at a ratio of 1, and can collapse at 10.
        "USPS": {"generator_width": 8, "generator_lr_ratio": 5.0, "task_weight": 3.0},
    }
    tuned_on = ON_MNIST | {"digits/usps": "USPS's training images"}
    settings: CoGANSettings

    def __init__(self, settings: CoGANSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        layers = self.encoder.named_modules()
        self.first_name, first = next(pair for pair in layers if isinstance(pair[1], nn.Conv2d))
        self.target_first_layer = deepcopy(first)
        self.critic = nn.Linear(self.encoder.width, 1)  # its logit is positive for a fake image
        self.generator = CoupledGenerator(
            settings.generator_width, problem.channels, problem.image_size
        )

    @classmethod
    def needs(cls, settings: CoGANSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return PAPER | (SHORT_SCHEDULE if "USPS" in scopes else {})

    @classmethod
    def objection(cls, settings: CoGANSettings) -> str | None:
        if find_backbone(settings.backbone).small:
            return None
        return (
            f"its generators draw small images, and {settings.backbone} is for photographs "
            "(try backbone: lenet with image_size: 28)"
        )

    def groups(self) -> list[Group]:
        s, discriminators = self.settings, [self.encoder, self.target_first_layer, self.critic]
        return [
            *self.groups_of([*discriminators, self.head], s.lr),
            *self.groups_of([self.generator], s.lr * s.generator_lr_ratio),
        ]

    def losses(self, batch: Batch) -> Losses:
        s, reals, n = self.settings, (batch.source.images, batch.target), len(batch.target)
        fakes = self.generator(batch.target.new_empty(n, NOISE).normal_())

        source, target = (
            self.features(torch.cat([real, fake.detach()]), domain)
            for real, fake, domain in zip(reals, fakes, ("source", "target"), strict=True)
        )
        # Each is half of one domain's two GAN terms, so their sum is a mean over the domains.
        gan = [domain_loss(self.critic(f), len(f) - n) for f in (source, target)]
        drawn = torch.cat([
            self.features(fake, domain, learns=False)
            for fake, domain in zip(fakes, ("source", "target"), strict=True)
        ])  # fmt: skip
        task = self.task_losses(source[:-n], batch.source)
        return {name: s.task_weight * loss for name, loss in task.items()} | {
            "discriminator": torch.stack(gan).sum(),
            "pair": s.pair_weight * (source[-n:] - target[-n:]).square().sum(1).mean(),
            "generator": F.softplus(through_frozen(self.critic, drawn)).mean(),
        }

    def features(self, images: Tensor, domain: str, learns: bool = True) -> Tensor:
        weights: dict[str, Tensor] = dict(self.encoder.named_parameters())
        if domain == "target":
            weights |= dict(self.target_first_layer.named_parameters(self.first_name))
        if not learns:
            weights = {name: value.detach() for name, value in weights.items()}
        return functional_call(self.encoder, weights, images)

    def predict(self, images: Tensor, domain: Literal["source", "target"]) -> Prediction:
        return self.head(self.features(images, domain))

    def pictures(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        noise = torch.randn(len(source), NOISE, generator=torch.Generator().manual_seed(0))
        pair = self.generator(noise.to(source.device))
        return {"source: drawn": pair[0][:, :3].float(), "target: drawn": pair[1][:, :3].float()}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        norms_in(self.encoder).eval()  # or the discriminator would tell fakes by their statistics
        return self
