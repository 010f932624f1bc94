"""Settings and defaults that several adaptation methods share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dabench.common_keys import Settings
from dabench.hparams import hparam


@dataclass(frozen=True)
class AdaptationSettings(Settings):
    setting: Literal["da"] = hparam("da", "sees unlabelled target images")


@dataclass(frozen=True)
class RampSettings(AdaptationSettings):
    """For a loss that would mislead an untrained network. Its factor λ rises from 0 to 1."""

    ramp: float = hparam(1.0, "share of the steps over which λ rises; 0: constant", ge=0, le=1)


def wants_norm_per_domain(scopes: Sequence[str]) -> bool:
    """On frozen features, a batch norm that both domains share costs more than aligning gains.

    Statistics per domain assume that the domains have the same classes.
    """
    return "frozen" in scopes and "protocol partial" not in scopes


# The labels that several methods' defaults saw.
ON_MNIST = {"digits/mnist": "a fifth of MNIST's training images"}
ON_USPS = {"digits/usps": "a fifth of USPS's training images"}
ON_MNIST_M = {"digits/mnist_m": "a fifth of MNIST-M's training images"}
ON_DSLR = {"office31/dslr": "all of DSLR, on frozen features"}
