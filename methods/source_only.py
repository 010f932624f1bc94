"""The baseline that every method must beat: train on the sources and hope."""

from dataclasses import dataclass
from typing import Literal

from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method, Settings


@dataclass(frozen=True)
class SourceOnlySettings(Settings):
    setting: Literal["dg"] = hparam("dg", "sees the sources only")


class SourceOnly(Method):
    """Empirical risk minimisation on the sources"""

    name = "source_only"
    settings: SourceOnlySettings

    def losses(self, batch: Batch) -> Losses:
        return self.task_losses(self.encoder(batch.source.images), batch.source)
