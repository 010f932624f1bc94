"""One optimiser over a method's parameter groups, at the rate that its schedule gives."""

from typing import Any

import torch

from dabench.methods import Group, Method, Settings


def build_optimizer(method: Method) -> torch.optim.Optimizer:
    settings = method.settings
    groups = [options for group in method.groups() if (options := _options(group, settings))]
    if settings.optimizer in ("adam", "adamw"):
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        return kind(groups, fused=True)
    nesterov = settings.optimizer == "nesterov"
    # Not fused: that kernel needs all of a group's parameters to take their first step together.
    return torch.optim.SGD(groups, momentum=0.9, nesterov=nesterov, foreach=True)


def scale_learning_rates(optimizer: torch.optim.Optimizer, factor: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["initial_lr"] * factor


def _options(group: Group, settings: Settings) -> dict[str, Any] | None:
    parameters = [parameter for parameter in group.parameters if parameter.requires_grad]
    if not parameters:
        return None
    return {
        "params": parameters,
        "lr": group.lr,
        "initial_lr": group.lr,
        "betas": (settings.beta1 if group.beta1 is None else group.beta1, settings.beta2),
        "weight_decay": settings.weight_decay if group.weight_decay is None else group.weight_decay,
    }
