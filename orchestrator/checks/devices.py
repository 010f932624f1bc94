"""What only `doctor` tries, because it takes a GPU's memory: kernels, methods and decoding."""

import shutil
import sysconfig
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch

from dabench.datasets.loading.streaming import decode_on
from dabench.orchestrator.checks.against_cpu import PAPERS_METHODS, CpuComparison, compare_with_cpu
from dabench.orchestrator.checks.generated import GeneratedTask, seconds_per_streamed_jpeg
from dabench.orchestrator.execution.faults import UnfitWorker
from dabench.orchestrator.execution.node_checks import Check, run_check
from dabench.orchestrator.trial.hardware import Hardware

MEND_GPU = "Install a PyTorch that supports this GPU. If it has one, reset or replace the GPU"


@dataclass
class Machine:
    """The driver, a node, or one kind of device."""

    name: str
    checks: list[Check] = field(default_factory=list)
    comparisons: list[CpuComparison] = field(default_factory=list)

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.problem]

    def passed(self, name: str) -> bool:
        return any(check.name == name and not check.problem for check in self.checks)


def try_gpus(count: int) -> tuple[list[Check], dict[str, int]]:
    """Also returns, of each kind of GPU, the working one with the most free memory."""
    kinds: dict[str, int] = {}
    checks = [run_check(f"GPU {i}", partial(_check_gpu, i, kinds), MEND_GPU) for i in range(count)]
    return [*checks, Check("compile", _compiler())], kinds


def try_methods(name: str, gpu_index: int | None) -> Machine:
    """On one GPU, or on the CPU. It needs a process of its own, as a fault may break CUDA."""
    node, hardware = Machine(name), Hardware("cpu" if gpu_index is None else "cuda")
    if gpu_index is not None:
        torch.cuda.set_device(gpu_index)

    def compare(method: str) -> str:
        node.comparisons.append(found := compare_with_cpu(task, method, hardware))
        if not found.agrees:
            raise UnfitWorker(f"it disagrees with the CPU: {found}. {MEND_GPU}")
        return str(found)

    with tempfile.TemporaryDirectory() as scratch:
        task = GeneratedTask.write(Path(scratch), side=28, channels=3)
        for method in PAPERS_METHODS:
            remedy = "Run `make gpu-check` in a clone there, for the whole traceback"
            node.checks.append(run_check(method, partial(compare, method), remedy))
        if gpu_index is not None:
            remedy = "DomainNet is slow without it. Install the torchvision made for this PyTorch"
            node.checks.append(run_check("JPEG", partial(_check_decoder, Path(scratch)), remedy))
    return node


def _check_gpu(index: int, devices: dict[str, int]) -> str:
    torch.ones(1, device=f"cuda:{index}").item()
    name, (free, total) = torch.cuda.get_device_name(index), torch.cuda.mem_get_info(index)
    if name not in devices or free > torch.cuda.mem_get_info(devices[name])[0]:
        devices[name] = index
    crowded = ". A grid sets it aside if a trial runs out of memory there" * (free < total / 2)
    return f"{name}, {free / 2**30:.1f} of {total / 2**30:.1f} GiB free{crowded}"


def _compiler() -> str:
    """Its absence is no failure, because only the key `compile` needs it."""
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    if has_headers and (shutil.which("gcc") or shutil.which("clang")):
        return "has a C compiler and Python.h"
    return "the key `compile` will fail here until you install a C compiler and Python.h"


def _check_decoder(scratch: Path) -> str:
    store = GeneratedTask.write(scratch, 72, 3, sources=0, encoding="jpeg").stores["target"]
    rows = np.arange(len(store))
    decoded = decode_on(torch.device("cuda"), store, rows).cpu().numpy()
    if (levels := np.abs(decoded.astype(int) - store.pixels(rows)).mean()) >= 1:
        raise ValueError(f"its pixels differ from Pillow's by {levels:.1f} of 255")
    speed = 1 / seconds_per_streamed_jpeg(scratch, Hardware("cuda"))
    return f"streams {speed:,.0f} images a second, within {levels:.2f} of 255 of Pillow"
