"""Hu et al., "LoRA: Low-Rank Adaptation of Large Language Models", ICLR 2022.

Each linear layer's weight W stays fixed, and W + B·A trains. B starts at 0.
"""

from functools import cache
from importlib.util import find_spec

from torch import nn

from dabench.methods.networks.backbones import find_backbone

FIXED = "base_layer"  # peft's name for the layer that it wraps


@cache
def lora_objection(backbone: str) -> str | None:
    found = find_backbone(backbone)
    if found.small or found.plain or not _linear_layers(found.outline()):
        return f"`lora_rank` needs a pretrained transformer, and {backbone} is none"
    return None if find_spec("peft") else "`lora_rank` needs one more library: pip install peft"


def add_lora(network: nn.Module, rank: int) -> None:
    """It fixes all the network's own parameters."""
    from peft import LoraConfig, inject_adapter_in_model

    layers = _linear_layers(network)
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=layers), network)


def merge_lora(model: nn.Module) -> None:
    """Leaves plain linear layers, so that the model runs as fast as before and without peft."""
    for name, layer in [*model.named_modules()]:
        if hasattr(layer, "lora_A"):
            layer.merge()
            model.set_submodule(name, layer.get_submodule(FIXED))


def _linear_layers(network: nn.Module) -> list[str]:
    return [name for name, layer in network.named_modules() if type(layer) is nn.Linear]
