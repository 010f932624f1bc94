"""A plugin of methods that misbehave, or that take their time without using the processor."""

import os
import signal
import time
from pathlib import Path

import torch

from dabench.methods.adda import ADDA
from dabench.methods.dann import DANN
from dabench.methods.source_only import SourceOnly

PAUSE = 0.02


class SlowDANN(DANN):
    name = "slow_dann"

    def losses(self, batch):
        time.sleep(PAUSE)
        return super().losses(batch)


class SlowADDA(ADDA):
    name = "slow_adda"

    def losses(self, batch):
        time.sleep(PAUSE)
        return super().losses(batch)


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


class Dies(SourceOnly):
    name = "dies"

    def losses(self, batch):
        os.kill(os.getpid(), signal.SIGKILL)
