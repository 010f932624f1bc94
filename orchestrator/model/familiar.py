"""Whether a batch is like the images that a model was made for, in that model's features."""

from collections.abc import Callable, Mapping, Sequence

import torch
import torch.nn.functional as F
from scipy.stats import binom
from torch import Tensor

USUAL_SHARE = 0.1  # of the target's own images, which count as far from the rest
ALARM_SHARE = 0.5
SIGNIFICANCE = 1e-3
FEWEST_KNOWN = 20
MOST_COMPARED = 200  # images of a batch


class Familiar:
    def __init__(
        self, features_of: Callable[[Sequence[Tensor]], Tensor], stored: Mapping[str, Tensor]
    ) -> None:
        """`stored` is a trial's file `features`: a sample of the target and one of the sources."""
        target = stored["target"].float()
        self._features_of, self._centre = features_of, target.mean(0)
        self._known = self._unit(torch.cat([target, stored.get("source", target[:0]).float()]))
        to_others = (self._known[: len(target)] @ self._known.T).fill_diagonal_(-1)
        self._usual = to_others.amax(1).quantile(USUAL_SHARE)

    def far(self, seen: Sequence[Tensor]) -> Tensor:
        """Per image, whether no known image is near it."""
        return (self._unit(self._features_of(seen)) @ self._known.T).amax(1) < self._usual

    def _unit(self, features: Tensor) -> Tensor:
        return F.normalize(features - self._centre, dim=1)


def unlike_warning(far: Tensor) -> str:
    """`far` has one row for each trained part of the model. Empty if there is no cause."""
    count, images = int(far.sum(1).max()), far.shape[1]
    if count <= ALARM_SHARE * images or binom.sf(count - 1, images, USUAL_SHARE) > SIGNIFICANCE:
        return ""
    return (
        f"These images are unlike those that the model was made for: {count / images:.0%} are far "
        f"from all of them, where {USUAL_SHARE:.0%} is usual. Do not trust the labels or the "
        "confidences. Run `dabench grid run adapt` with such images as the target."
    )
