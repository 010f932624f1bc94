"""A few steps of a method on a device, compared with the same steps on the CPU."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dabench.orchestrator.checks.generated import GeneratedTask
from dabench.orchestrator.checks.step_timer import seconds_per_step
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training

PAPERS_METHODS = "source_only", "dann", "adda", "dsn", "dac_sc"
# Another device draws other numbers for dropout, and resnet8 has none. Adam would turn a rounding
# error in a tiny gradient into a whole step.
KEYS: dict[str, Any] = {"backbone": "resnet8", "optimizer": "sgd", "steps": 10, "batch_size": 16}
# A GPU rounds a convolution's inputs to TF32, which has 11 significant bits.
LOSS_TOLERANCE, UPDATE_TOLERANCE = 0.02, 0.2


@dataclass(frozen=True)
class CpuComparison:
    method: str
    loss_difference: float  # the largest among the loss terms, relative to the CPU's value
    update_difference: float  # of the change in all the weights, likewise
    step_seconds: float
    peak_bytes: int

    @property
    def agrees(self) -> bool:
        return self.loss_difference <= LOSS_TOLERANCE and self.update_difference <= UPDATE_TOLERANCE

    def __str__(self) -> str:
        memory = f", {self.peak_bytes / 2**20:.0f} MiB" if self.peak_bytes else ""
        return (
            f"{1000 * self.step_seconds:.1f} ms per step{memory}; differs from the CPU by "
            f"{self.loss_difference:.2%} in losses and {self.update_difference:.1%} in updates"
        )


def compare_with_cpu(task: GeneratedTask, method: str, hardware: Hardware) -> CpuComparison:
    expected_losses, expected_update, _ = _train(task, method, Hardware())
    hardware.reset_peak_memory()
    losses, update, step_seconds = _train(task, method, hardware)
    return CpuComparison(
        method,
        float(((losses - expected_losses).abs() / expected_losses.abs().clamp(min=0.01)).max()),
        float((update - expected_update).norm() / expected_update.norm()),
        step_seconds,
        hardware.peak_memory(),
    )


def _train(task: GeneratedTask, method: str, hardware: Hardware) -> tuple[Tensor, Tensor, float]:
    """The mean of each loss term, the change in the weights, and the seconds per step."""
    with hardware.configured(deterministic=False):
        training = Training(task.spec(method, **KEYS), task.data_dir, hardware)
        before = _weights(training)
        seconds = seconds_per_step(training, KEYS["steps"])
        training.conclude_step()
        update = _weights(training) - before
    return torch.tensor(list(training.history[-1].losses.values())), update, seconds


def _weights(training: Training) -> Tensor:
    return torch.cat([weight.detach().flatten() for weight in training.method.parameters()]).cpu()
