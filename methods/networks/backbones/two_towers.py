"""CLIP and its like: an image tower and a text tower, whose vectors can be compared.

The backbone is the image tower with its projection. Its stored weights hold the text tower and the
tokenizer too, so their fingerprint covers both, and a worker needs no hub.
"""

import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dabench.methods.networks.backbones.base import TEXT_TOWER, Backbone, without_hash
from dabench.methods.networks.backbones.hub import file_of
from dabench.methods.networks.backbones.tower_libraries import LIBRARIES, Library

CLIP = "clip:"
TOKENIZER = "tokenizer.json"
STAGE = r".*\.(?:(?:resblocks|blocks|layers)\.\d+|layer\d)"  # of a transformer, or of a ResNet


@dataclass(frozen=True)
class TwoTowers(Backbone):
    described: str = ""  # JSON: its `library`, that library's `config`, and its preprocessing
    # Only the driver knows these.
    location: str = ""  # its folder, or its name on the hub
    commit: str = ""  # on the hub

    @property
    def library(self) -> Library:
        return _library(self.described)

    @property
    def arguments(self) -> str:
        return shlex.quote(CLIP + self.location) if self.definition else self.name

    @property
    def weights_key(self) -> str:
        return "-".join(filter(None, [self.name, self.library.layout, self.commit]))

    def published_weights(self) -> Mapping[str, Tensor]:
        return self.library.checkpoint(self.location, self.commit)

    def stored_form(self, checkpoint: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Raises ValueError unless the checkpoint has every tensor of both towers."""
        stored = {}
        for side, prefix in ("image", ""), ("text", TEXT_TOWER):
            with torch.device("meta"):
                tower = self.library.tower(side)
            for name, wanted in tower.state_dict().items():
                found = checkpoint.get(own := name.removeprefix("towers."))
                if found is None or found.shape != wanted.shape:
                    raise ValueError(f"they have no {own} of the shape {list(wanted.shape)}")
                stored[prefix + name] = found.to(wanted.dtype, copy=True).contiguous()
        if self.library.pad_token:
            content = file_of(self.location, self.commit, TOKENIZER).read_bytes()
            stored[TEXT_TOWER + TOKENIZER] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
        return stored

    def text_encoder(self, stored: Mapping[str, Tensor]) -> Callable[[Sequence[str]], Tensor]:
        weights = {n.removeprefix(TEXT_TOWER): stored[n] for n in stored if TEXT_TOWER in n}
        file = weights.pop(TOKENIZER, torch.empty(0)).numpy().tobytes()
        tokenize, tower = self.library.tokenizer(file.decode()), self.library.tower("text").eval()
        tower.load_state_dict(weights)
        return lambda texts: tower(tokenize(texts))

    def stage_ends(self, network: nn.Module) -> dict[int, nn.Module]:
        stages = (layer for name, layer in network.named_modules() if re.fullmatch(STAGE, name))
        return dict(enumerate(stages, start=1))

    def size_objection(self, size: int) -> str | None:
        if size != self.native_size:
            return f"{without_hash(self.name)} needs an image_size of {self.native_size}"
        return None


def two_towers(name: str, described: str, **more: Any) -> TwoTowers:
    parts = json.loads(described)
    return TwoTowers(
        name,
        partial(_image_tower, described),
        mean=tuple(parts["mean"]),
        std=tuple(parts["std"]),
        interpolation=parts["interpolation"],
        native_size=parts["size"],
        described=described,
        **more,
    )


def _library(described: str) -> Library:
    parts = json.loads(described)
    return LIBRARIES[parts["library"]](parts["config"], parts.get("pad_token", ""))


def _image_tower(described: str, channels: int, size: int) -> nn.Module:
    return _library(described).tower("image")


def _openai(name: str, repository: str, patch_size: int) -> TwoTowers:
    """Described here, so that a grid can be planned without the hub."""
    config = {
        "embed_dim": 512,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 224, "layers": 12, "width": 768, "patch_size": patch_size},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 512, "heads": 8},
    }
    pixels = {
        "mean": (0.48145466, 0.4578275, 0.40821073),
        "std": (0.26862954, 0.26130258, 0.27577711),
        "interpolation": "bicubic",
        "size": 224,
    }
    described = json.dumps({"library": "open_clip", "config": config, **pixels})
    return two_towers(
        name, described, default_weights=repository, location=repository, commit="main"
    )


OPENAI = {
    "clip_b32": _openai("clip_b32", "timm/vit_base_patch32_clip_224.openai", 32),
    "clip_b16": _openai("clip_b16", "timm/vit_base_patch16_clip_224.openai", 16),
}
