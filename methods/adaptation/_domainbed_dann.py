"""DANN as DomainBed trains it (Gulrajani and Lopez-Paz, ICLR 2021).

G_d and the features take turns, and G_d's gradient may be penalised. In the setting `dg`, G_d tells
the source domains from each other.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.methods.batch import Batch, Losses
from dabench.methods.losses import domain_loss
from dabench.methods.networks.heads import through_frozen


@dataclass(frozen=True)
class DomainBedForm:
    dann: Any

    def losses(self, batch: Batch) -> Losses:
        dann, s = self.dann, self.dann.settings
        turns = min(s.discriminator_steps, dann.problem.steps - 1)
        features_turn = batch.step % (turns + 1) == turns
        with torch.set_grad_enabled(features_turn):
            f = dann.encode_all(batch)
        seen = dann.reversed(f[:1] if s.setting == "dg" else f[:2], batch)
        losses = self.domain_losses(seen, len(f[0]), learns=not (turns and features_turn))
        return losses | (dann.label_losses(f, batch) if features_turn else {})

    def domain_losses(self, f: Tensor, sources: int, learns: bool) -> Losses:
        s, discriminator = self.dann.settings, self.dann.discriminator
        if s.gradient_penalty:
            f.requires_grad_()
        logits = (discriminator if learns else partial(through_frozen, discriminator))(f)
        if s.setting == "dg":
            each = len(f) // self.dann.problem.sources
            loss = F.cross_entropy(logits, torch.arange(len(f), device=f.device) // each)
        else:
            loss = domain_loss(logits, sources)
        losses = {"domain": s.domain_weight * loss}
        if s.gradient_penalty:
            [gradients] = torch.autograd.grad(len(f) * loss, f, create_graph=True)
            losses["gradient_penalty"] = s.gradient_penalty * gradients.square().sum(1).mean()
        return losses
