"""One optimiser over a method's parameter groups, at the rate that its schedule gives."""

import torch

from dabench.methods import Method


def build_optimizer(method: Method) -> torch.optim.Optimizer:
    settings = method.settings
    adam = settings.optimizer in ("adam", "adamw")
    groups = [
        {"params": list(group.parameters), "lr": group.lr, "initial_lr": group.lr}
        | ({"betas": (group.beta1, 0.999)} if adam else {"momentum": group.beta1})
        for group in method.groups()
    ]
    if adam:
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        return kind(groups, weight_decay=settings.weight_decay, fused=True)
    nesterov = settings.optimizer == "nesterov"
    # Not fused: that kernel needs all of a group's parameters to take their first step together.
    return torch.optim.SGD(
        groups, momentum=0.9, nesterov=nesterov, weight_decay=settings.weight_decay, foreach=True
    )


def scale_learning_rates(optimizer: torch.optim.Optimizer, factor: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["initial_lr"] * factor
