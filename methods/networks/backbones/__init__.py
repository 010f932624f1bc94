"""Feature extractors by name: built in, from timm, transformers or open_clip, or a plugin's."""

from collections.abc import Iterable

from dabench.errors import InputError
from dabench.methods.networks.backbones import tower_checkpoints
from dabench.methods.networks.backbones.base import Backbone, Tap, Weights, without_hash
from dabench.methods.networks.backbones.built_in import BACKBONES
from dabench.methods.networks.backbones.timm_models import ON_THE_HUB, TIMM, timm_backbone
from dabench.methods.networks.backbones.transformers_models import (
    HF,
    from_definition,
    transformers_backbone,
)
from dabench.methods.networks.backbones.two_towers import CLIP, OPENAI, TwoTowers
from dabench.names import choose, normalize

__all__ = [
    "BACKBONES",
    "CLIP",
    "HF",
    "Backbone",
    "Tap",
    "TwoTowers",
    "Weights",
    "find_backbone",
    "offer",
    "remember",
    "remember_defined",
    "without_hash",
]

# Backbones that this process has met, by names that end in a hash. Such a name has one meaning.
_hashed: dict[str, Backbone] = {}
# The backbones of the current command's plugins, by the names that the user types.
_offered: dict[str, Backbone] = {}


def find_backbone(typed: str) -> Backbone:
    if (typed := typed.strip()) in _hashed:
        return _hashed[typed]
    found = _find(plain := without_hash(typed))
    if plain != typed and found.name != typed:
        raise InputError(f"The backbone {typed} has changed: it is now {found.name}.")
    return found


def remember(backbone: Backbone) -> Backbone:
    """From now on, `find_backbone` knows this backbone by its name with the hash."""
    _hashed[backbone.name] = backbone
    return backbone


def remember_defined(name: str, definition: str) -> None:
    if name not in _hashed:  # the driver's own entry also says where the weights are
        read = tower_checkpoints.from_definition if name.startswith(CLIP) else from_definition
        remember(read(name, definition))


def offer(backbones: Iterable[Backbone]) -> None:
    """Let users name these plugin backbones without the hash, in place of any earlier ones."""
    _offered.clear()
    for backbone in backbones:
        if (name := normalize(without_hash(backbone.name))) in _offered:
            raise InputError(f"Two plugins define a backbone named '{name}'.")
        _offered[name] = remember(backbone)


def _find(typed: str) -> Backbone:
    if (name := typed.lower()).startswith((TIMM, ON_THE_HUB, HF + ON_THE_HUB)):
        model = name.removeprefix(TIMM).removeprefix(HF).strip().removeprefix(ON_THE_HUB)
        return timm_backbone(model)
    if name.startswith(CLIP):
        return remember(tower_checkpoints.clip_backbone(typed[len(CLIP) :].strip()))
    if name.startswith(HF):
        return remember(transformers_backbone(typed[len(HF) :].strip()))
    if "/" in name:
        return remember(transformers_backbone(typed))
    known = {**BACKBONES, **OPENAI, **_offered}
    return known[choose(typed, [*known, f"{TIMM}NAME", f"{HF}NAME", f"{CLIP}NAME"], "backbone")]
