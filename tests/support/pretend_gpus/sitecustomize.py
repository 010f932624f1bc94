"""Lets a Ray node with logical GPUs train on the CPU, which dabench itself refuses to do.

Python imports this file at start-up if its folder is on PYTHONPATH. It replaces the few calls
through which a worker reaches CUDA. Placement, shares, blame and retries stay real.

GPU_FAULTS lists what is wrong with each GPU, as in `full,dead,flaky,fine`.
"""

import os
import sys
from importlib.machinery import PathFinder

TOTAL = 80 * 2**30


def fault():
    faults = dict(enumerate(os.environ.get("GPU_FAULTS", "").split(",")))
    own = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return faults.get(int(own)) if own.isdigit() else None


def pretend(gpu):
    import torch

    def start():
        if fault() == "dead":
            raise RuntimeError("CUDA unknown error")

    def compute(*_):
        if fault() == "full":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        if fault() == "flaky":
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered")

    gpu.DEVICE = "cpu"
    torch.cuda.init = start
    torch.cuda.mem_get_info = lambda: (2**30 if fault() == "full" else TOTAL, TOTAL)
    if "GPU_FAULTS" in os.environ:
        torch.nn.modules.module.register_module_forward_pre_hook(compute)


class AfterImport(PathFinder):
    """Most of Ray's processes never import torch, and should not start slowly for it."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name != "dabench.orchestrator.execution.gpu":
            return None
        spec = super().find_spec(name, path, target)
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (run(module), pretend(module))
        return spec


sys.meta_path.insert(0, AfterImport)
