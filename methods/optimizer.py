"""One optimiser over all of a method's parameter groups."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dabench.common_keys import Settings
from dabench.methods.batch import Losses


@dataclass(frozen=True)
class Group:
    """Parameters that share a learning rate. What is None follows the method's settings."""

    parameters: Iterable[nn.Parameter]
    lr: float
    beta1: float | None = None
    weight_decay: float | None = None


class Optimizer:
    """A parameter without a gradient is left alone: no momentum and no weight decay move it."""

    def __init__(self, groups: Iterable[Group], settings: Settings) -> None:
        options = [found for group in groups if (found := _options(group, settings))]
        self.inner = _build(options, settings)
        self._max_norm = settings.max_gradient_norm
        self.parameters = [p for group in self.inner.param_groups for p in group["params"]]

    def minimise(self, losses: Losses, only: Sequence[nn.Module] = ()) -> Losses:
        """One whole step on the sum of these terms, which it returns."""
        self.backward(losses)
        self.step(only)
        return losses

    def backward(self, losses: Losses) -> None:
        """Adds the gradient of the terms' sum to each parameter's `grad`."""
        if (total := total_of(losses)) is not None:
            with torch.autocast(total.device.type, enabled=False):
                total.backward()

    def step(self, only: Sequence[nn.Module] = ()) -> None:
        """Moves the parameters, or only those of these modules. Then drops every gradient."""
        if only:
            moving = set(nn.ModuleList(only).parameters())
            for parameter in set(self.parameters) - moving:
                parameter.grad = None
        if self._max_norm:
            nn.utils.clip_grad_norm_(self.parameters, self._max_norm)
        self.inner.step()
        self.zero_grad()

    def zero_grad(self) -> None:
        self.inner.zero_grad()

    def reset(self) -> None:
        """Forgets momentum and Adam's moments."""
        self.inner.state.clear()

    def scale_learning_rates(self, factor: float) -> None:
        for group in self.inner.param_groups:
            group["lr"] = group["initial_lr"] * factor

    def state_by_name(self, method: nn.Module) -> dict[str, Any]:
        """Each parameter's momentum or moments, in a form that another method can load."""
        state = self.inner.state
        return {name: state[p] for name, p in method.named_parameters() if p in state}

    def load_state_by_name(self, method: nn.Module, named: dict[str, Any]) -> None:
        index = {parameter: i for i, parameter in enumerate(self.parameters)}
        state = {index[method.get_parameter(name)]: held for name, held in named.items()}
        self.inner.load_state_dict(self.inner.state_dict() | {"state": state})


def total_of(losses: Losses) -> Tensor | None:
    """The sum of the terms that have a gradient, if any has."""
    terms = [term.float() for term in losses.values() if term.requires_grad]
    return torch.stack(terms).sum() if terms else None


def _build(groups: list[dict[str, Any]], settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer in ("adam", "adamw"):
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        return kind(groups, fused=True)
    nesterov = settings.optimizer == "nesterov"
    # Not fused: that kernel needs all of a group's parameters to take their first step together.
    return torch.optim.SGD(groups, momentum=0.9, nesterov=nesterov, foreach=True)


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
