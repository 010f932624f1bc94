"""A plugin of methods that misbehave, or that take their time without using the processor."""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch

from dabench.methods.adaptation.adda import ADDA
from dabench.methods.adaptation.dann import DANN
from dabench.methods.baselines.source_only import SourceOnly

PAUSE = 0.02


class SlowDANN(DANN):
    name = "slow_dann"

    def losses(self, batch):
        time.sleep(PAUSE)
        return super().losses(batch)


class SlowADDA(ADDA):
    name = "slow_adda"

    def step_losses(self, batch):
        time.sleep(PAUSE)
        return super().step_losses(batch)


class Raises(SourceOnly):
    """Until the file that MENDED names exists."""

    name = "raises"

    def losses(self, batch):
        if batch.step == 2 and not Path(os.environ.get("MENDED", "/nowhere")).exists():
            raise ValueError("a bad day")
        return super().losses(batch)


class Explodes(SourceOnly):
    name = "explodes"

    def losses(self, batch):
        return {"class": super().losses(batch)["class"] * (torch.inf if batch.step == 2 else 1)}


class Greedy(SourceOnly):
    name = "greedy"

    def losses(self, batch):
        return {"class": torch.empty(2**50).sum()}


class Segfaults(SourceOnly):
    name = "segfaults"

    def losses(self, batch):
        ctypes.string_at(0)


class Exits(SourceOnly):
    name = "exits"

    def losses(self, batch):
        sys.exit("no config")


class Chatty(SourceOnly):
    """Ten megabytes per step."""

    name = "chatty"

    def losses(self, batch):
        print(*(f"{batch.step} {line} {'x' * 1000}" for line in range(10_000)), sep="\n")
        return super().losses(batch)


class Waits(SourceOnly):
    """At its third step, until the folder that SIGNALS names holds the file `go`."""

    name = "waits"

    def losses(self, batch):
        signals = Path(os.environ["SIGNALS"])
        while batch.step == 2 and not (signals / "go").exists():
            (signals / f"waiting-{os.getpid()}").touch()
            time.sleep(0.05)
        return super().losses(batch)


class BreaksOneWorker(SourceOnly):
    """As a broken CUDA context does, it fails for good in the first process that runs it."""

    name = "breaks_one_worker"

    def losses(self, batch):
        first = Path(os.environ["SIGNALS"], "first")
        with suppress(FileExistsError):
            first.symlink_to(str(os.getpid()))
        if first.readlink().name == str(os.getpid()):
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return super().losses(batch)


class NeedsAWholeGPU(SourceOnly):
    name = "needs_a_whole_gpu"

    def losses(self, batch):
        import ray

        if batch.step == 2 and ray.get_runtime_context().get_assigned_resources()["GPU"] < 1:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return super().losses(batch)


class FillsAnyGPU(SourceOnly):
    name = "fills_any_gpu"

    def losses(self, batch):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


class IsSignalled(SourceOnly):
    name = "is_signalled"

    def losses(self, batch):
        signal.raise_signal(signal.SIGUSR1)
