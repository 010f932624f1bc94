"""A trial's probabilities for the target's images, as its file `probabilities` holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

MOST_BYTES = 2**22  # per trial, apart from 4 bytes per image for its row
BYTES_PER_CLASS = 6  # a 16-bit log probability, and the class's number
LOWEST = -1e4  # of a log probability, so that 16 bits hold it


@dataclass(frozen=True)
class Likeliest:
    """Per image, as many of its likeliest classes as fit. The others share what is left."""

    log_probabilities: Tensor
    classes: Tensor
    outputs: int  # how many classes the model has

    @classmethod
    def of(cls, logits: Tensor, images: int) -> Self:
        """For a batch from a target of this many images."""
        outputs = logits.shape[1]
        count = min(max(MOST_BYTES // (BYTES_PER_CLASS * images), 1), outputs)
        values, classes = logits.float().log_softmax(1).topk(count)
        return cls(values.clamp(min=LOWEST), classes.int(), outputs)

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        values = torch.cat([batch.log_probabilities for batch in batches]).cpu()
        return cls(values, torch.cat([b.classes for b in batches]).cpu(), batches[0].outputs)

    def to_file(self, rows: np.ndarray) -> dict[str, Tensor]:
        """`rows` are the images' places in their domain, in ascending order."""
        return {
            "log_probabilities": self.log_probabilities.half(),
            "classes": self.classes,
            "outputs": torch.tensor(self.outputs),
            "rows": torch.tensor(rows).int(),
        }


def stored_logits(file: Mapping[str, Tensor], rows: np.ndarray) -> Tensor:
    """The log probability of every class, for these of the file's rows."""
    at = np.searchsorted(file["rows"].numpy(), rows)
    values, outputs = file["log_probabilities"][at].float(), int(file["outputs"])
    left = (1 - values.exp().sum(1, keepdim=True)).clamp(min=0)
    # Rounding must not lift a class that was left out over one that was kept.
    others = (left / max(outputs - values.shape[1], 1)).log().clamp(min=LOWEST)
    others = others.minimum(values[:, -1:]).expand(-1, outputs)
    return others.scatter(1, file["classes"][at].long(), values)
