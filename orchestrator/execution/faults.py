"""Whose fault an error is. A trial's own fault is recorded; after a setback it runs again."""

import re
import traceback

import torch

OUT_OF_MEMORY = (
    "Out of memory. Lower `batch_size` or `image_size`, or raise `resources` so that "
    "fewer trials share a GPU or a node."
)
# As CUDA, cuDNN and Triton word their errors. Some of these break a process's GPU for good.
GPU_ERROR = re.compile(r"CUDA (driver )?error|cuDNN error|Error \[CUDA\]")
GPU_FULL = re.compile(r"CUDA.* out of memory|(CUBLAS|CUDNN)_STATUS_\w*ALLOC\w*_FAILED")


class Setback(Exception):
    """An attempt ended, but another one may succeed."""

    node = ""  # the id of the node where it happened, if that is known
    gpu = ""  # the number of the worker's GPU, likewise


class UnfitWorker(Setback):
    """This node cannot run trials, though another may."""


class UnfitGpu(Setback):
    """This GPU cannot run trials now, though another may."""


class BrokenWorker(Setback):
    """This process can no longer use its GPU. The GPU may be at fault, or the trial."""


class CrowdedGpu(Setback):
    """The trial ran out of memory on a whole GPU, of which other jobs hold a part."""


class ShareTooSmall(Setback):
    """The trial ran out of memory on a GPU that other trials may use too."""


class LostWorker(Setback):
    """The process died, its node went away, or its storage failed."""


def raise_if_setback(error: BaseException) -> None:
    if isinstance(error, Setback) or _is_shutdown(error):
        raise error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def describe(error: BaseException) -> str:
    """One line for the leaderboard. The whole traceback is stored beside it."""
    cause = f"{type(error).__name__}: {first_line(error)}"
    full = isinstance(error, MemoryError) or is_gpu_full(error) or "can't allocate memory" in cause
    return f"{OUT_OF_MEMORY} ({cause})" if full else cause


def is_gpu_full(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(GPU_FULL.search(str(error)))


def _is_shutdown(error: BaseException) -> bool:
    """Ray ends a worker by raising SystemExit in it. A plugin's `sys.exit` is a trial's fault."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return isinstance(error, SystemExit) and any(name.startswith("ray.") for name in modules)
