"""The baseline that every method must beat: train on the sources and hope."""

from dataclasses import dataclass
from typing import Literal

from dabench.common_keys import SemiSettings
from dabench.hparams import hparam
from dabench.methods.base import Batch, Losses, Method


@dataclass(frozen=True)
class SourceOnlySettings(SemiSettings):
    setting: Literal["dg", "semi"] = hparam("dg", "the sources only, or also a few target labels")


class SourceOnly(Method):
    """Empirical risk minimisation on the sources"""

    name = "source_only"
    title = "Source only"
    settings: SourceOnlySettings

    def losses(self, batch: Batch) -> Losses:
        if batch.few is None:
            return self.source_losses(batch)
        source, few = self.encode(batch.source.images, batch.few.images)
        return self.task_losses(source, batch.source) | self.few_losses(few, batch.few)
