"""The one examination of a node. A grid refuses a node that fails it, and `doctor` prints it."""

import platform
import subprocess
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

import torch

from dabench import __version__
from dabench.errors import InputError
from dabench.orchestrator.execution import fitness, gpu
from dabench.orchestrator.execution.faults import UnfitWorker, describe
from dabench.orchestrator.workspace.storage import Folder
from dabench.source import source_digest

# Another version may change a trial's numbers.
LIBRARIES = "torch", "torchvision", "timm", "numpy", "transformers"


@dataclass(frozen=True)
class Check:
    name: str
    found: str = ""
    problem: str = ""  # the fault and its remedy; empty if the check passed


@dataclass(frozen=True)
class Installation:
    dabench: str
    source: str
    libraries: dict[str, str]

    @classmethod
    def here(cls) -> "Installation":
        libraries = {name: fitness.installed(name) for name in filter(find_spec, LIBRARIES)}
        return cls(__version__, source_digest(), libraries)


@dataclass(frozen=True)
class Storage:
    """Files that the driver sees, and that every node must see too."""

    workspace: str
    marker: str
    data: str
    paths: list[str]


@contextmanager
def marked(workspace: Folder, data: Folder, paths: Iterable[str]) -> Iterator[Storage]:
    """Without `paths`, the data folder is given a marker too."""
    marker, paths = f".probe-{uuid.uuid4().hex}", sorted(paths)
    with ExitStack() as markers:
        for folder in [workspace] if paths else [workspace, data]:
            folder.write(marker, b"")
            markers.callback(folder.remove, marker)
        yield Storage(workspace.uri, marker, data.uri, paths or [marker])


def examine_node(drivers: Installation, storage: Storage | None, gpus: int) -> list[Check]:
    """It takes no GPU memory. `gpus` is the number that Ray counts here."""
    looks = {"dabench": partial(_code, drivers), "libraries": partial(_libraries, drivers)}
    looks |= {"storage": partial(_storage, storage)} if storage else {}
    looks |= {"GPU driver": partial(_driver, gpus)} if gpus else {}
    return [run_check(name, look) for name, look in looks.items()]


def run_check(name: str, look: Callable[[], str], remedy: str = "") -> Check:
    """`look` returns what it found, or raises. dabench's own errors already hold a remedy."""
    try:
        return Check(name, look())
    except (InputError, UnfitWorker) as error:
        return Check(name, problem=str(error).rstrip("."))
    except Exception as error:  # one fault must not hide the others
        return Check(name, problem=f"{describe(error).rstrip('.')}. {remedy}".rstrip(". "))


def _code(drivers: Installation) -> str:
    fitness.check_code(drivers.dabench, drivers.source)
    return f"{__version__}, source {source_digest()}, Python {platform.python_version()}"


def _libraries(drivers: Installation) -> str:
    fitness.check_libraries(drivers.libraries.items())
    return ", ".join(f"{name} {version(name)}" for name in (*drivers.libraries, "ray"))


def _storage(storage: Storage) -> str:
    fitness.check_storage(**vars(storage), write=True)
    return "writes to the workspace, and sees the data folder"


def _driver(gpus: int) -> str:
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
