"""Bousmalis et al., "Domain Separation Networks", NeurIPS 2016.

    L = L_task + α·L_recon + β·L_difference + γ·L_similarity

A shared code h_c = E_c(x) serves the task and is made alike across domains. A private code
h_p = E_p(x) is kept orthogonal to it, and together they must rebuild the image: x̂ = D(h_c + h_p).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.hparams import LogUniform, Uniform, hparam
from dabench.methods.adaptation._settings import ON_MNIST_M, ON_USPS
from dabench.methods.base import Batch, Losses, Method, Problem, Settings
from dabench.methods.losses import domain_loss, gram_distance, mmd, reverse_gradient
from dabench.methods.networks.autoencoder import large_decoder, private_encoder, small_decoder
from dabench.methods.networks.heads import discriminator
from dabench.methods.stage import SourceStage, Stage, first_steps

LARGEST_RECONSTRUCTION = 64  # the paper's largest input; larger images are shrunk to it
_NARROW = {"private_width": 8, "decoder_width": 8}
_MNIST_M = {
    "private_width": 4,
    "decoder_width": 4,
    "gamma": 0.5,
    "warm_up": 0.03,
    "discriminator_input": "convolutions",
    "discriminator_width": 256,
}


@dataclass(frozen=True)
class DSNSettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    alpha: float = hparam(0.5, "weight of the reconstruction loss", LogUniform(0.01, 10), ge=0)
    beta: float = hparam(0.05, "weight of the difference loss", Uniform(0.05, 0.075), ge=0)
    gamma: float = hparam(0.25, "weight of the similarity loss", Uniform(0.25, 0.3), ge=0)
    similarity: Literal["dann", "mmd", "correg"] = hparam("dann", "what makes shared codes alike")
    reconstruction: Literal["scale_invariant", "mse"] = hparam("scale_invariant", "L_recon")
    difference: Literal["normalised", "literal"] = hparam(
        "normalised", "the difference loss of the authors' code, or of their paper"
    )
    decoder: Literal["small", "large"] = hparam("small", "the paper's, or the code's larger one")
    warm_up: float = hparam(0.1, "share of the steps with the task loss alone", ge=0, lt=1)
    private_width: int = hparam(32, "maps in a private encoder's first layer", ge=1, le=1024)
    decoder_width: int = hparam(16, "maps in the decoder's layers", ge=1, le=1024)
    discriminator_input: Literal["features", "convolutions"] = hparam(
        "features", "the shared code, or the last convolution's maps below it", before="features"
    )
    discriminator_width: int = hparam(100, "units in the discriminator", before=100, ge=1, le=16384)


class DSN(Method):
    """Shared and private codes that together rebuild the image (Bousmalis et al. 2016)"""

    name = "dsn"
    title = "DSN"
    cost = 5
    needs_pixels = True
    presets: ClassVar = {  # narrower than in the paper, where these parts are most of the work
        **dict.fromkeys(("quickstart", "USPS"), _NARROW),
        "MNIST-M": _MNIST_M,
    }
    tuned_on = ON_USPS | ON_MNIST_M
    settings: DSNSettings

    def __init__(self, settings: DSNSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        code, channels = self.encoder.width, problem.channels
        self.size = min(problem.image_size, LARGEST_RECONSTRUCTION)
        self.source_private = private_encoder(channels, self.size, settings.private_width, code)
        self.target_private = private_encoder(channels, self.size, settings.private_width, code)
        decoder = small_decoder if settings.decoder == "small" else large_decoder
        self.decoder = decoder(code, settings.decoder_width, channels, self.size)
        adversarial = settings.similarity == "dann"
        self.on_maps = adversarial and settings.discriminator_input == "convolutions"
        compared = self.encoder.convolved_width if self.on_maps else code
        self.discriminator = discriminator(compared, settings.discriminator_width, depth=1)

    @classmethod
    def needs(cls, settings: DSNSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return {"steps": 12_500} if "MNIST-M" in scopes else {}  # it still improves at 5,000

    @classmethod
    def plan_stages(cls, settings: DSNSettings, steps: int) -> list[Stage]:
        return [SourceStage(first_steps(settings.warm_up, steps)), Stage(losses=cls.all_losses)]

    def all_losses(self, batch: Batch) -> Losses:
        if self.on_maps:
            compared = self.encode(batch.source.images, batch.target, by=self.encoder.convolve)
            shared_s, shared_t = self.encode(*compared, by=self.encoder.finish)
        else:
            compared = shared_s, shared_t = self.encode_both(batch)
        x_s, x_t = self.to_rebuild(batch.source.images), self.to_rebuild(batch.target)
        private_s, private_t = self.source_private(x_s), self.target_private(x_t)
        codes = torch.cat([shared_s + private_s, shared_t + private_t])
        rebuilt_s, rebuilt_t = self.decoder(codes).split([len(x_s), len(x_t)])

        error = F.mse_loss if self.settings.reconstruction == "mse" else scale_invariant_mse
        overlap = (
            difference_loss if self.settings.difference == "literal" else normalised_difference
        )
        reconstruction = error(rebuilt_s, x_s) + error(rebuilt_t, x_t)
        difference = overlap(shared_s, private_s) + overlap(shared_t, private_t)
        return self.task_losses(shared_s, batch.source) | {
            "reconstruction": self.settings.alpha * reconstruction,
            "difference": self.settings.beta * difference,
            "similarity": self.settings.gamma * self.similarity(*compared),
            # Private codes can collapse to zero, which also satisfies the difference loss.
            "source_private_norm": private_s.detach().norm(dim=1).mean(),
            "target_private_norm": private_t.detach().norm(dim=1).mean(),
        }

    def similarity(self, source: Tensor, target: Tensor) -> Tensor:
        if self.settings.similarity == "mmd":
            return mmd(source, target)
        if self.settings.similarity == "correg":
            return correlation_loss(source, target)
        logits = self.discriminator(reverse_gradient(torch.cat([source, target])))
        return domain_loss(logits, len(source))

    def pictures(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        """The paper's figure: each image, rebuilt from both codes and from each code alone."""
        rows = {}
        for domain, images, encode_private in (
            ("source", source, self.source_private),
            ("target", target, self.target_private),
        ):
            x = self.to_rebuild(images)
            shared, private = self.encoder(images), encode_private(x)
            rows[f"{domain}: input"] = x
            codes = {"full": shared + private, "shared only": shared, "private only": private}
            for caption, code in codes.items():
                rebuilt = self.decoder(code).float()
                if self.settings.reconstruction == "scale_invariant":  # it ignores brightness
                    rebuilt = rebuilt + (x - rebuilt).mean((1, 2, 3), keepdim=True)
                rows[f"{domain}: {caption}"] = rebuilt
        return {caption: ((row[:, :3] + 1) / 2).clamp(0, 1) for caption, row in rows.items()}

    def to_rebuild(self, images: Tensor) -> Tensor:
        """The images in [−1, 1], at the decoder's size."""
        if images.shape[-1] > self.size:
            images = F.adaptive_avg_pool2d(images, self.size)
        return 2 * images - 1


def scale_invariant_mse(rebuilt: Tensor, images: Tensor) -> Tensor:
    """‖e‖²/k − (Σe)²/k² for the k errors e of an image, averaged over the batch."""
    errors = (images - rebuilt).flatten(1)
    return (errors.square().mean(1) - errors.mean(1).square()).mean()


def difference_loss(shared: Tensor, private: Tensor) -> Tensor:
    """‖H_cᵀH_p‖²_F"""
    # ‖AᵀB‖²_F = ⟨AAᵀ, BBᵀ⟩, and a batch has far fewer rows than a code has units.
    return ((shared @ shared.T) * (private @ private.T)).sum()


def normalised_difference(shared: Tensor, private: Tensor) -> Tensor:
    """`difference_loss` as in the authors' code: centred unit rows, and a mean of squares."""
    return difference_loss(_unit_rows(shared), _unit_rows(private)) / shared.shape[1] ** 2


def correlation_loss(source: Tensor, target: Tensor) -> Tensor:
    """‖H_sᵀH_s − H_tᵀH_t‖²_F, scaled in the same way as `normalised_difference`."""
    return gram_distance(_unit_rows(source), _unit_rows(target)) / source.shape[1] ** 2


def _unit_rows(codes: Tensor) -> Tensor:
    return F.normalize(codes - codes.mean(0), dim=1)
