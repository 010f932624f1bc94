"""Ganin et al., "Domain-Adversarial Training of Neural Networks", JMLR 2016.

    L = CE(G_y(f(x_s)), y_s) + BCE(G_d(R_λ(f(x))), d)

R_λ reverses the gradient, so the features learn to defeat the domain classifier G_d.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from dabench.common_keys import SemiSettings
from dabench.hparams import LogUniform, OneOf, hparam
from dabench.methods.adaptation._domainbed_dann import DomainBedForm
from dabench.methods.adaptation._settings import ON_DSLR, ON_MNIST_M, ON_USPS, wants_norm_per_domain
from dabench.methods.base import Batch, Losses, Method, Problem
from dabench.methods.losses import domain_loss, reverse_gradient
from dabench.methods.networks.heads import perceptron
from dabench.methods.schedules import ramp


@dataclass(frozen=True)
class DANNSettings(SemiSettings):
    setting: Literal["da", "semi", "dg"] = hparam(
        "da", "da sees unlabelled target images, semi also a few labels, dg the sources only"
    )
    max_lambda: float = hparam(1.0, "the value that λ rises to", LogUniform(0.01, 100), ge=0)
    ramp: float = hparam(1.0, "share of the steps over which λ rises; 0: constant", ge=0, le=1)
    domain_weight: float = hparam(1.0, "weight of the domain loss, for G_d as well", ge=0)
    discriminator_input: Literal["features", "convolutions"] = hparam(
        "features", "G_d reads what the label head reads, or the last convolution's maps"
    )
    discriminator_width: int = hparam(
        100, "units in each hidden layer of G_d", OneOf((64, 128, 256, 512, 1024)), ge=1, le=16384
    )
    discriminator_depth: int = hparam(1, "hidden layers of G_d", OneOf((1, 2, 3)), ge=0, le=16)
    discriminator_norm: bool = hparam(False, "batch norm in G_d")
    discriminator_dropout: float = hparam(0.0, "in G_d", OneOf((0.0, 0.1, 0.5)), ge=0, lt=1)
    discriminator_steps: int = hparam(0, "steps of G_d per step of f; 0: both at once", ge=0)
    gradient_penalty: float = hparam(0.0, "weight of the squared gradient at G_d's input", ge=0)


_WIDE: dict[str, Any] = {"discriminator_width": 1024, "discriminator_depth": 2}
_ON_MAPS: dict[str, Any] = {"discriminator_input": "convolutions"}
_FOR_PHOTOS = _WIDE | {"discriminator_dropout": 0.5}


class DANN(Method):
    """Domain-adversarial training by gradient reversal (Ganin et al. 2016)"""

    name = "dann"
    title = "DANN"
    cost = 2
    adapts_features = True
    presets: ClassVar = {
        **dict.fromkeys(
            ("USPS", "MNIST-M"),
            _ON_MAPS | {"discriminator_width": 256, "max_lambda": 0.5, "ramp": 0.3},
        ),
        **dict.fromkeys(("SVHN", "signs"), _ON_MAPS | _WIDE),
        **dict.fromkeys(("office31", "visda", "nyud", "DomainBed"), _FOR_PHOTOS),
        "frozen": {"discriminator_width": 256},
    }
    tuned_on = ON_MNIST_M | ON_USPS | ON_DSLR
    settings: DANNSettings

    def __init__(self, settings: DANNSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.on_features = settings.discriminator_input == "features"
        self.discriminator = perceptron(
            self.encoder.width if self.on_features else self.encoder.convolved_width,
            [settings.discriminator_width] * settings.discriminator_depth,
            problem.sources if settings.setting == "dg" else 1,
            settings.discriminator_norm,
            settings.discriminator_dropout,
        )

    @classmethod
    def needs(cls, settings: DANNSettings, scopes: Sequence[str]) -> dict[str, Any]:
        return {"passes": "separate", "beta1": 0.5} if wants_norm_per_domain(scopes) else {}

    @classmethod
    def fewest_sources(cls, settings: DANNSettings) -> int:
        return 2 if settings.setting == "dg" else 1

    def losses(self, batch: Batch) -> Losses:
        s = self.settings
        if s.setting == "dg" or s.discriminator_steps or s.gradient_penalty:
            return DomainBedForm(self).losses(batch)
        source, target, *_ = f = self.encode_all(batch)
        domain = domain_loss(
            self.discriminator(self.reversed([source, target], batch)), len(source)
        )
        return {"domain": s.domain_weight * domain} | self.label_losses(f, batch)

    def encode_all(self, batch: Batch) -> Sequence[Tensor]:
        """What G_d reads of the source, of the target, and of a few labelled target images."""
        target = [] if self.settings.setting == "dg" else [batch.target]
        few = [batch.few.images] if batch.few else []
        encoder = self.encoder if self.on_features else self.encoder.convolve
        return self.encode(batch.source.images, *target, *few, by=encoder)

    def reversed(self, f: Sequence[Tensor], batch: Batch) -> Tensor:
        """R_λ. λ scales only what reaches the features; G_d always learns at full weight."""
        factor = self.settings.max_lambda * ramp(batch.progress, self.settings.ramp)
        return reverse_gradient(torch.cat([*f]), factor)

    def label_losses(self, f: Sequence[Tensor], batch: Batch) -> Losses:
        losses = self.task_losses(self.for_labels(f[0]), batch.source)
        return losses | (self.few_losses(self.for_labels(f[-1]), batch.few) if batch.few else {})

    def for_labels(self, f: Tensor) -> Tensor:
        return f if self.on_features else self.encoder.finish(f)

    def last_features(self) -> Sequence[Tensor]:
        return [*map(self.for_labels, super().last_features())]
