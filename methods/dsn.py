"""Bousmalis et al., "Domain Separation Networks", NeurIPS 2016.

    L = L_task + α·L_recon + β·L_difference + γ·L_similarity

A shared code h_c = E_c(x) serves the task and is made alike across domains. A private code
h_p = E_p(x) is kept orthogonal to it, and together they must rebuild the image: x̂ = D(h_c + h_p).
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Problem, Settings
from dabench.methods.losses import domain_loss, mmd, reverse_gradient
from dabench.methods.networks.autoencoder import decoder, private_encoder
from dabench.methods.networks.heads import discriminator

LARGEST_RECONSTRUCTION = 64  # the paper's largest input; larger images are shrunk to it


@dataclass(frozen=True)
class DSNSettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    alpha: float = hparam(0.5, "weight of the reconstruction loss", ge=0)
    beta: float = hparam(0.05, "weight of the difference loss", ge=0)
    gamma: float = hparam(0.25, "weight of the similarity loss", ge=0)
    similarity: Literal["dann", "mmd"] = hparam("dann", "how the shared codes are made alike")
    warm_up: float = hparam(0.1, "share of the steps with the task loss alone", ge=0, lt=1)
    private_width: int = hparam(32, "maps in a private encoder's first layer", ge=1, le=1024)
    decoder_width: int = hparam(16, "maps in the decoder's layers", ge=1, le=1024)


class DSN(Method):
    """Shared and private codes that together rebuild the image (Bousmalis et al. 2016)"""

    name = "dsn"
    cost = 5
    # Beside a LeNet, the paper's private encoders and decoder would be most of the work.
    presets: ClassVar = {
        task: {"private_width": 8, "decoder_width": 8}
        for task in ("quickstart", "digits/mnist:usps", "digits/usps:mnist")
    }
    settings: DSNSettings

    def __init__(self, settings: DSNSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        code, channels = self.encoder.width, problem.channels
        self.size = min(problem.image_size, LARGEST_RECONSTRUCTION)
        self.source_private = private_encoder(channels, self.size, settings.private_width, code)
        self.target_private = private_encoder(channels, self.size, settings.private_width, code)
        self.decoder = decoder(code, settings.decoder_width, channels, self.size)
        self.discriminator = discriminator(code, width=100, depth=1)

    @property
    def warm_up_steps(self) -> int:
        return self.steps_in(self.settings.warm_up)

    def losses(self, batch: Batch) -> Losses:
        if batch.step < self.warm_up_steps:
            return self.task_losses(self.encoder(batch.source.images), batch.source)

        shared_s, shared_t = self.encode_both(batch)
        x_s, x_t = self.to_rebuild(batch.source.images), self.to_rebuild(batch.target)
        private_s, private_t = self.source_private(x_s), self.target_private(x_t)
        codes = torch.cat([shared_s + private_s, shared_t + private_t])
        rebuilt_s, rebuilt_t = self.decoder(codes).split([len(x_s), len(x_t)])

        reconstruction = scale_invariant_mse(x_s, rebuilt_s) + scale_invariant_mse(x_t, rebuilt_t)
        difference = difference_loss(shared_s, private_s) + difference_loss(shared_t, private_t)
        return self.task_losses(shared_s, batch.source) | {
            "reconstruction": self.settings.alpha * reconstruction,
            "difference": self.settings.beta * difference,
            "similarity": self.settings.gamma * self.similarity(shared_s, shared_t),
            # Private codes can collapse to zero, which also satisfies the difference loss.
            "source_private_norm": private_s.detach().norm(dim=1).mean(),
            "target_private_norm": private_t.detach().norm(dim=1).mean(),
        }

    def similarity(self, source: Tensor, target: Tensor) -> Tensor:
        if self.settings.similarity == "mmd":
            return mmd(source, target)
        logits = self.discriminator(reverse_gradient(torch.cat([source, target])))
        return domain_loss(logits, len(source))

    def to_rebuild(self, images: Tensor) -> Tensor:
        """The images in [−1, 1], at the decoder's size."""
        if images.shape[-1] > self.size:
            images = F.adaptive_avg_pool2d(images, self.size)
        return 2 * images - 1


def scale_invariant_mse(images: Tensor, rebuilt: Tensor) -> Tensor:
    """‖e‖²/k − (Σe)²/k² for the k errors e of an image, averaged over the batch."""
    errors = (images - rebuilt).flatten(1)
    return (errors.square().mean(1) - errors.mean(1).square()).mean()


def difference_loss(shared: Tensor, private: Tensor) -> Tensor:
    """‖H_cᵀH_p‖²_F, scaled as in the authors' code: centred unit rows, and a mean of squares."""
    h_c, h_p = (F.normalize(codes - codes.mean(0), dim=1) for codes in (shared, private))
    # ‖AᵀB‖²_F = ⟨AAᵀ, BBᵀ⟩, and a batch has far fewer rows than a code has units.
    return ((h_c @ h_c.T) * (h_p @ h_p.T)).sum() / (h_c.shape[1] * h_p.shape[1])
