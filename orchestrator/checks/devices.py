"""The checks that run on a node."""

import platform
import shutil
import subprocess
import sysconfig
import tempfile
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from dabench import __version__
from dabench.datasets.loading.streaming import decode_on
from dabench.orchestrator.checks.against_cpu import PAPERS_METHODS, compare_with_cpu
from dabench.orchestrator.checks.findings import Check, Machine, run_check
from dabench.orchestrator.checks.generated import GeneratedTask, seconds_per_streamed_jpeg
from dabench.orchestrator.checks.storage import Storage
from dabench.orchestrator.execution import fitness, gpu
from dabench.orchestrator.execution.faults import UnfitWorker
from dabench.orchestrator.trial.hardware import Hardware
from dabench.source import source_digest

MEND_GPU = "Install a PyTorch that supports this GPU. If it has one, reset or replace the GPU"


@dataclass(frozen=True)
class Installation:
    dabench: str
    source: str
    libraries: dict[str, str]

    @classmethod
    def here(cls) -> "Installation":
        names = filter(find_spec, (*fitness.LIBRARIES, "transformers"))
        return cls(__version__, source_digest(), {name: version(name) for name in names})


def examine_node(name: str, gpus: int, drivers: Installation, storage: Storage | None) -> Machine:
    """`gpus` is the number that Ray counts here. `storage` is None if the driver cannot use it."""
    node = Machine(name)
    node.checks.append(run_check("dabench", partial(_check_code, drivers)))
    node.checks.append(run_check("libraries", partial(_check_libraries, drivers)))
    if storage:
        node.checks.append(run_check("storage", partial(_check_storage, storage)))
    if gpus:
        node.checks.append(driver := run_check("GPU driver", partial(_check_driver, gpus)))
        if not driver.problem:
            for index in range(gpus):
                look = partial(_check_gpu, index, node.devices)
                node.checks.append(run_check(f"GPU {index}", look, MEND_GPU))
            node.checks.append(Check("compile", _compiler()))
    return node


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


def _check_code(drivers: Installation) -> str:
    fitness.check_code(drivers.dabench, drivers.source)
    return f"{__version__}, source {source_digest()}, Python {platform.python_version()}"


def _check_libraries(drivers: Installation) -> str:
    fitness.check_libraries((n, v.partition("+")[0]) for n, v in drivers.libraries.items())
    return ", ".join(f"{name} {version(name)}" for name in (*drivers.libraries, "ray"))


def _check_storage(storage: Storage) -> str:
    fitness.check_storage(
        storage.workspace, storage.marker, storage.data, storage.data_paths, write=True
    )
    return "writes to the workspace, and sees the data folder"


def _check_driver(gpus: int) -> str:
    found = _ask_nvidia_smi()
    try:
        gpu.check_driver()
    except UnfitWorker as error:
        numbers = ", ".join(f"GPU {index}" for index in range(gpus))
        raise UnfitWorker(f"Ray counts {numbers} ({found}), but {error}") from error
    return f"{found}, CUDA {torch.version.cuda}"


def _ask_nvidia_smi() -> str:
    """It knows the GPUs and the driver even when PyTorch cannot use them."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return "nvidia-smi finds no driver"
    kinds = (line.rpartition(", ") for line in dict.fromkeys(answer.stdout.splitlines()))
    return "; ".join(f"{name}, driver {driver}" for name, _, driver in kinds)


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
