"""Scores a method that adapts while it predicts: the setting `test_time`.

The scores depend on the images' order and on the batch size. So the seed and the spec fix both, and
the device changes neither.
"""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.datasets.loading.batches import Images
from dabench.methods import Prediction
from dabench.methods.online import OnlineMethod
from dabench.seeds import derive_seed

ONE_BY_ONE = "`predict_online` must yield one prediction per batch, before it takes the next batch."


@dataclass(frozen=True)
class Recording:
    """Each image's prediction as it was made, in the images' own order."""

    adapted: OnlineMethod  # the copy, after the last batch of scored images
    logits: Tensor
    poses: Tensor | None
    features: Tensor  # a row of zeros, then one row per probed image; all would not fit in memory
    feature_rows: Tensor  # per image

    def in_order(self, batch_size: int) -> Iterator[Prediction]:
        for batch in torch.arange(len(self.logits), device=self.logits.device).split(batch_size):
            poses = None if self.poses is None else self.poses[batch]
            yield Prediction(self.logits[batch], self.features[self.feature_rows[batch]], poses)


def record(
    method: OnlineMethod, images: Images, scored: np.ndarray, probed: np.ndarray, seed: int
) -> Recording:
    """Runs a copy of the method over the scored images. The two masks have one flag per image.

    The other images, which selection rules validate on, get their own copy. They move no score.
    """
    copies, order, logits, poses, features = [], [], [], [], []
    for mask in filter(np.any, (scored, ~scored)):
        copies.append(_copy(method))
        batches = _shuffled(np.flatnonzero(mask), method.settings.test_batch_size, seed)
        torch.manual_seed(derive_seed(seed, "online draws"))
        for positions, output in _one_by_one(copies[-1], images, batches):
            order.append(positions)
            logits.append(output.logits.detach().clone())
            features.append(output.features.detach()[torch.from_numpy(probed[positions.numpy()])])
            poses += [] if output.poses is None else [output.poses.detach().clone()]
    was_probed = torch.from_numpy(probed)[torch.cat(order)]
    own_order = torch.cat(order).argsort().to(images.view.device)
    return Recording(
        copies[0],
        torch.cat(logits)[own_order],
        torch.cat(poses)[own_order] if poses else None,
        F.pad(torch.cat(features).flatten(1), (0, 0, 1, 0)),
        (was_probed.cumsum(0) * was_probed).to(images.view.device)[own_order],
    )


def _copy(method: OnlineMethod) -> OnlineMethod:
    copy = deepcopy(method, {id(method.problem): method.problem})  # shares the pretrained weights
    for module in copy.modules():
        vars(module).pop("convolve", None)  # a compiled backbone would still run the original
    return copy.eval()


def _shuffled(positions: np.ndarray, batch_size: int, seed: int) -> Sequence[Tensor]:
    """Batches of nearly equal size, because a tiny last batch would have poor statistics."""
    order = np.random.RandomState(derive_seed(seed, "online order")).permutation(positions)
    return torch.from_numpy(order).tensor_split(math.ceil(len(order) / batch_size))


def _one_by_one(
    method: OnlineMethod, images: Images, batches: Sequence[Tensor]
) -> Iterator[tuple[Tensor, Prediction]]:
    """Each batch with its prediction. The method waits while the caller reads that prediction."""
    taken, device = 0, images.view.device.type

    def stream() -> Iterator[Tensor]:
        nonlocal taken
        for batch in images.in_batches(batches):
            taken += 1
            yield batch

    def advance() -> Prediction | None:
        reduced = torch.is_autocast_enabled(device)
        # Autocast must keep no bfloat16 copies of the weights, because the weights change.
        autocast = torch.autocast(device, torch.bfloat16, enabled=reduced, cache_enabled=False)
        with torch.enable_grad(), autocast:
            return next(online, None)

    online = method.predict_online(stream())
    for number, positions in enumerate(batches, 1):
        output = advance()
        if output is None or taken != number or len(output.logits) != len(positions):
            raise RuntimeError(ONE_BY_ONE)
        yield positions, output
    if advance() is not None:  # this call lets the method learn from the last batch
        raise RuntimeError(ONE_BY_ONE)
