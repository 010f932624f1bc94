"""Random weights in place of pretrained ones, so that a check needs no download."""

import hashlib
import json

import torch
from safetensors.torch import save

from dabench.methods.networks.backbones import CLIP, TwoTowers, find_backbone, remember_defined
from dabench.methods.networks.backbones.base import with_hash


def tiny_clip(image_size: int) -> str:
    """The name of a CLIP with one narrow block in each tower."""
    small = {"layers": 1, "width": 16}
    vision = small | {"image_size": image_size, "patch_size": image_size // 4, "head_width": 8}
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": small | {"heads": 2}}
    pixels = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bicubic", "size": image_size}
    definition = json.dumps({"library": "open_clip", "config": config, **pixels})
    name = with_hash(f"{CLIP}tiny", hashlib.sha256(definition.encode()).hexdigest())
    remember_defined(name, definition)
    return name


def random_weights(name: str, image_size: int) -> bytes:
    backbone = find_backbone(name)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if not isinstance(backbone, TwoTowers):
            return save(backbone.build(3, image_size).state_dict())
        image, text = (backbone.library.tower(side).towers for side in ("image", "text"))
        return save(backbone.stored_form(image.state_dict() | text.state_dict()))
