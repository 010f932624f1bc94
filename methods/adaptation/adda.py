"""Tzeng et al., "Adversarial Discriminative Domain Adaptation", CVPR 2017.

1. Train the encoder M_s and the classifier C on the source.
2. Freeze both, copy M_s to M_t, and play
       L_D = −E log D(M_s(x_s)) − E log(1 − D(M_t(x_t)))
       L_M = −E log D(M_t(x_t))
3. Predict C(M_t(x)).

The paper's framework has two more choices, which are settings here: which weights M_s and M_t
share, and the mapping loss L_M.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dabench.hparams import Around, hparam
from dabench.methods.adaptation._settings import ON_DSLR, ON_MNIST, ON_USPS
from dabench.methods.base import Batch, Group, Losses, Method, Problem, Settings
from dabench.methods.batch import Data
from dabench.methods.losses import confusion_loss, domain_loss
from dabench.methods.networks.encoder import all_frozen
from dabench.methods.networks.heads import Prediction, discriminator, through_frozen
from dabench.methods.normalisation import has_movable_norm, movable_norms
from dabench.methods.stage import SourceStage, Stage, first_steps

MappingLoss = Literal["inverted", "minimax", "confusion"]


@dataclass(frozen=True)
class ADDASettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")
    source_stage: float = hparam(0.5, "share of the steps that train M_s and C", gt=0, lt=1)
    sharing: Literal["untied", "partial", "shared"] = hparam(
        "untied", "M_t has its own weights, keeps M_s's last stage, or serves both domains"
    )
    mapping_loss: MappingLoss = hparam("inverted", "L_M")
    encoder_lr_ratio: float = hparam(0.2, "M_t's learning rate over `lr`", Around(5), gt=0)
    adapt_bn: bool = hparam(False, "M_t's batch norms take the target's statistics")
    discriminator_input: Literal["features", "logits"] = hparam(
        "features", "D reads features, as in the paper, or logits, as in its code"
    )
    discriminator_lr: float = hparam(2e-4, "D's learning rate", Around(5), gt=0)
    discriminator_width: int = hparam(500, "units in each hidden layer of D", ge=1, le=16384)
    discriminator_depth: int = hparam(2, "hidden layers of D", ge=0, le=16)
    discriminator_warm_up: float = hparam(0.0, "share of stage 2 that trains D alone", ge=0, lt=1)


class ADDA(Method):
    """A target encoder that learns to imitate a frozen source encoder (Tzeng et al. 2017)"""

    name = "adda"
    title = "ADDA"
    cost = 1.4
    source_validates = False
    presets: ClassVar = {
        "USPS": {"encoder_lr_ratio": 0.067},  # the authors' rate of 2e-4; at 0.2, M_t collapses
        "frozen": {  # with the usual values, M_t collapses on a ResNet's features
            "adapt_bn": True,
            "discriminator_input": "logits",
            "discriminator_lr": 1e-3,
            "encoder_lr_ratio": 0.05,
        },
    }
    tuned_on = ON_MNIST | ON_USPS | ON_DSLR
    settings: ADDASettings

    def __init__(self, settings: ADDASettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self.target_encoder, self.target_head = deepcopy(self.encoder), deepcopy(self.head)
        self.on_logits = settings.discriminator_input == "logits"
        self.discriminator = discriminator(
            problem.classes if self.on_logits else self.encoder.width,
            settings.discriminator_width,
            settings.discriminator_depth,
        )
        self.adapting = nn.Buffer(torch.tensor(False))
        if settings.sharing == "partial":
            tied = [self.target_encoder.neck.parameters(), self.target_head.parameters()]
            for stage in (self.target_encoder.stages()[-1], *tied):
                for parameter in stage:
                    parameter.requires_grad = False

    @classmethod
    def takes_target_statistics(cls, settings: ADDASettings) -> bool:
        return settings.adapt_bn

    @classmethod
    def objection(cls, settings: ADDASettings) -> str | None:
        s, tied = settings, settings.sharing == "partial"
        adapts_bn = s.adapt_bn and has_movable_norm(s)
        trains_more = s.bottleneck or s.discriminator_input == "logits" or adapts_bn
        fixed = s.frozen or all_frozen(s.backbone, s.frozen_stages + tied)
        if fixed and (tied or not trains_more):
            return "all its stages are frozen or tied, so M_t has nothing left to train"
        return None

    @classmethod
    def plan_stages(cls, settings: ADDASettings, steps: int) -> list[Stage]:
        source = first_steps(settings.source_stage, steps)
        d_alone = int(settings.discriminator_warm_up * (steps - source))
        return [
            SourceStage(source),
            Stage(d_alone, losses=cls.d_losses, begin=cls.copy_m_s, restarts_schedule=True),
            Stage(losses=cls.adversarial_losses),
        ]

    def groups(self) -> list[Group]:
        s, adversarial = self.settings, {"beta1": 0.5, "weight_decay": 0.0}
        adapted = [self.target_encoder, self.target_head]
        return [
            *self.groups_of([self.encoder, self.head], s.lr),
            *self.groups_of(adapted, s.lr * s.encoder_lr_ratio, **adversarial),
            *self.groups_of([self.discriminator], s.discriminator_lr, **adversarial),
        ]

    def copy_m_s(self, data: Data) -> None:
        self.target_encoder.load_state_dict(self.encoder.state_dict())
        self.target_head.load_state_dict(self.head.state_dict())
        self.adapting.fill_(True)

    def d_losses(self, batch: Batch) -> Losses:
        return self.adversarial_losses(batch, m_t_learns=False)

    def adversarial_losses(self, batch: Batch, m_t_learns: bool = True) -> Losses:
        s = self.settings
        self.switch_off_dropout()
        with torch.set_grad_enabled(m_t_learns):
            source, target, losses = self.map_both(batch)
        logits = self.discriminator(torch.cat([source, target]).detach())
        mapping = mapping_loss(s.mapping_loss, through_frozen(self.discriminator, target), True)
        if s.sharing == "shared":
            on_source = through_frozen(self.discriminator, source)
            mapping = mapping + mapping_loss(s.mapping_loss, on_source, False)
        return losses | {"discriminator": domain_loss(logits, len(source)), "mapping": mapping}

    def map_both(self, batch: Batch) -> tuple[Tensor, Tensor, Losses]:
        """What D sees of each domain, and the task's losses if M_t must keep serving the source."""
        if self.settings.sharing == "shared":
            source, target = self.encode(batch.source.images, batch.target, by=self.target_encoder)
            losses = self.task_losses(source, batch.source)
            return self.shown(source, self.head), self.shown(target, self.head), losses
        with torch.no_grad():
            steps = self.problem.steps - self.warm_up_steps
            source = self.shown(batch.frozen_features(self.encoder, steps), self.head)
        return source, self.shown(self.target_encoder(batch.target), self.target_head), {}

    def shown(self, features: Tensor, head: nn.Module) -> Tensor:
        return head(features).logits if self.on_logits else features

    def switch_off_dropout(self) -> None:
        """M_s is frozen, statistics included. M_t matches it, or D would learn to spot dropout."""
        self.encoder.eval()
        self.target_encoder.eval()
        if self.settings.adapt_bn:
            movable_norms(self.target_encoder, self.settings).train()

    def predict(self, images: Tensor, domain: Literal["source", "target"]) -> Prediction:
        if self.adapting and self.settings.sharing == "shared":
            return self.head(self.target_encoder(images))
        if self.adapting and domain == "target":
            return self.target_head(self.target_encoder(images))
        return super().predict(images, domain)


def mapping_loss(kind: MappingLoss, logits: Tensor, of_target: bool) -> Tensor:
    """One domain's share of L_M, from D's logits, which are positive for the target."""
    if kind == "confusion":
        return confusion_loss(logits)
    correct = logits if of_target else -logits
    return F.softplus(correct).mean() if kind == "inverted" else -F.softplus(-correct).mean()
