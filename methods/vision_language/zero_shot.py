"""Radford et al., "Learning Transferable Visual Models From Natural Language Supervision", 2021.

    z_k = 100·f·t_k

f is the image's embedding and t_k that of class k's prompt, both of length 1.
"""

from dataclasses import dataclass
from typing import Literal

from dabench.hparams import hparam
from dabench.methods.base import Settings
from dabench.methods.vision_language._base import Untrained


@dataclass(frozen=True)
class ZeroShotSettings(Settings):
    setting: Literal["dg"] = hparam("dg", "no image at all")


class ZeroShot(Untrained):
    """The class whose name is most like the image (Radford et al. 2021)"""

    name = "zero_shot"
    title = "Zero-shot"
    settings: ZeroShotSettings
