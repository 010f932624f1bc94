"""DANN and ADDA for the soak test. While its diary file exists, they log each step and pause."""

import os
import time
from pathlib import Path

from dabench.methods import Batch, Losses
from dabench.methods.adaptation.adda import ADDA
from dabench.methods.adaptation.dann import DANN

PAUSE = 0.1


class Noting:
    def step_losses(self, batch: Batch) -> Losses:
        if (diary := Path(os.environ["SOAK_DIARY"])).exists():
            with diary.open("a") as file:
                trial = f"{self.name}-{self.settings.lr}"
                file.write(f"{trial},{os.getpid()},{batch.step},{time.time()}\n")
            time.sleep(0 if diary.with_suffix(".hurry").exists() else PAUSE)
        return super().step_losses(batch)


class NotingDANN(Noting, DANN):
    name = "noting_dann"


class NotingADDA(Noting, ADDA):
    name = "noting_adda"
