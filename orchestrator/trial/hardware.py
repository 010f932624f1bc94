"""Sets the process-wide switches that a trial's numbers depend on, whatever ran before it."""

import ctypes
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    threads: int = 1

    @contextmanager
    def configured(self, deterministic: bool) -> Iterator[None]:
        _reuse_freed_memory()
        threads, flushed = torch.get_num_threads(), _flushes_denormals()
        torch.set_num_threads(self.threads)
        # Adam's moments decay into denormal numbers, which are slow to compute with. Flushing them
        # to zero applies to the calling thread only, so it is used only when there is one thread.
        torch.set_flush_denormal(self.threads == 1)
        try:
            with _configured_gpu(deterministic) if self.device == "cuda" else nullcontext():
                yield
        finally:
            torch.set_flush_denormal(flushed)
            torch.set_num_threads(threads)

    def reseed(self, seed: int) -> None:
        """Restart the random generators that initial weights and dropout draw from."""
        torch.default_generator.manual_seed(seed)
        if self.device == "cuda":
            torch.cuda.manual_seed(seed)

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def seconds(self, work: Callable[[], object], times: int = 1) -> float:
        """The mean wall time of a call, including the work that it queued on a GPU."""
        self.wait()
        started = time.perf_counter()
        for _ in range(times):
            work()
        self.wait()
        return (time.perf_counter() - started) / times

    def reset_peak_memory(self) -> None:
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()

    def peak_memory(self) -> int:
        """The most bytes that tensors held on the GPU since the last reset; 0 on a CPU."""
        return torch.cuda.max_memory_allocated() if self.device == "cuda" else 0

    @property
    def name(self) -> str:
        if self.device == "cuda":
            return torch.cuda.get_device_name()
        return f"cpu ({torch.backends.cpu.get_cpu_capability()})"


@contextmanager
def _configured_gpu(deterministic: bool) -> Iterator[None]:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.benchmark = not deterministic
    # These are PyTorch's defaults. Other values would move the numbers of stored GPU trials.
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cuda.matmul.allow_tf32 = False
    # Deterministic mode would fill each new tensor with NaN. torchvision's JPEG decoder writes on
    # a CUDA stream that does not wait for that fill, so the fill could overwrite decoded images.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(deterministic)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_deterministic)


def _flushes_denormals() -> bool:
    return sys.float_info.min / 2 == 0


def _reuse_freed_memory() -> None:
    """By default glibc gives large freed blocks back, and each step then pays for page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**30)
