"""Sets every process-wide switch that a trial's bits depend on, whatever ran before it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    threads: int = 1

    @contextmanager
    def configured(self, deterministic: bool) -> Iterator[None]:
        _reuse_freed_memory()
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        # Adam's moments decay into denormals, which are slow. The switch is one thread's own.
        torch.set_flush_denormal(self.threads == 1)
        if self.device == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.backends.cudnn.benchmark = not deterministic
            torch.use_deterministic_algorithms(deterministic)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            torch.set_num_threads(threads)

    def reseed(self, seed: int) -> None:
        """Restart the stream that initial weights and dropout draw from."""
        torch.default_generator.manual_seed(seed)
        if self.device == "cuda":
            torch.cuda.manual_seed(seed)

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    @property
    def name(self) -> str:
        if self.device == "cuda":
            return torch.cuda.get_device_name()
        return f"cpu ({torch.backends.cpu.get_cpu_capability()})"


def _reuse_freed_memory() -> None:
    """By default glibc returns large blocks to the kernel, and each step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**30)
