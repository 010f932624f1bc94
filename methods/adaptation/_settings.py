"""Settings that several adaptation methods share."""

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


# The labels that several methods' defaults saw.
ON_MNIST = {"digits/mnist": "a fifth of MNIST's training images"}
ON_USPS = {"digits/usps": "a fifth of USPS's training images"}
ON_MNIST_M = {"digits/mnist_m": "a fifth of MNIST-M's training images"}
ON_DSLR = {"office31/dslr": "all of DSLR, on frozen features"}
