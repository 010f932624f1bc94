"""A worker's use of the GPU that Ray gave it. Ray counts GPUs without asking PyTorch."""

import gc

import torch

from dabench.orchestrator.execution.faults import (
    GPU_ERROR,
    BrokenWorker,
    CrowdedGpu,
    ShareTooSmall,
    UnfitGpu,
    UnfitWorker,
    describe,
    first_line,
    is_gpu_full,
)

DEVICE = "cuda"
USUAL_OVERHEAD = 0.1  # of a GPU's memory: this process's CUDA context, and perhaps a desktop


def check_driver() -> None:
    """Takes no GPU memory, so it is safe while trials run."""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the second
        raise UnfitWorker(_unusable(error)) from error


def check_device() -> None:
    """Runs one kernel, which fails on a GPU that is full, broken or too old for this PyTorch."""
    used_before = torch.cuda.is_initialized()
    try:
        torch.cuda.init()
        torch.ones(1, device=DEVICE).item()
    except (RuntimeError, AssertionError) as error:
        if used_before:
            raise BrokenWorker(describe(error)) from error
        full = "other processes hold all its memory"
        raise UnfitGpu(full if is_gpu_full(error) else _unusable(error)) from error


def raise_if_to_blame(error: BaseException, share: float) -> None:
    """Raises a setback if a trial with this share of the GPU might do better elsewhere."""
    if not is_gpu_full(error):
        if GPU_ERROR.search(str(error)):
            raise BrokenWorker(describe(error)) from error
    elif share:
        free, total = torch.cuda.mem_get_info()
        others = total - free - torch.cuda.memory_reserved()
        crowd = f"other processes hold {others / 2**30:.1f} of its {total / 2**30:.1f} GiB"
        if total - others < share * total / 2:
            raise UnfitGpu(crowd) from error
        if share < 1:
            raise ShareTooSmall(describe(error)) from error
        if others > USUAL_OVERHEAD * total:
            raise CrowdedGpu(f"{describe(error)} On that GPU, {crowd}") from error


def release() -> None:
    """Frees a finished trial's memory, which the next trial or another worker may need."""
    gc.collect()  # a trial's objects refer to each other, and Python collects old ones rarely
    torch.cuda.empty_cache()


def _unusable(error: Exception) -> str:
    cause = first_line(error).partition(". ")[0].rstrip(".")
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    return (
        f"PyTorch {torch.__version__}, built for {build}, cannot use its GPU: {cause}. "
        "Install an NVIDIA driver and a PyTorch that suit each other, hide a faulty GPU with "
        "CUDA_VISIBLE_DEVICES, or train on the CPU with `resources: {gpus: 0}` in the grid"
    )
