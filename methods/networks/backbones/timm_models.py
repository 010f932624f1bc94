"""Any model of the timm library, at any image size that it can take."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache, partial
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from dabench.errors import InputError
from dabench.methods.networks.backbones import quick_vit
from dabench.methods.networks.backbones.base import Backbone, Weights
from dabench.methods.networks.backbones.built_in import resnet_stage_ends, resnet_stages

TIMM = "timm:"
ON_THE_HUB = "timm/"
POOLINGS = "token", "avg"  # a ViT's name may end in one, after a colon


class TimmBackbone(Backbone):
    @property
    def model(self) -> str:
        return self.name.removeprefix(TIMM).partition(":")[0]

    def published_weights(self) -> Mapping[str, Tensor]:
        return _create(self.model, pretrained=True).state_dict()

    def size_for(self, weights: Mapping[str, Tensor]) -> int:
        """A ViT has a position per patch, and a few more for tokens such as the class token."""
        network: Any = self.outline()
        own, given = network.state_dict().get("pos_embed"), weights.get("pos_embed")
        if own is None or given is None or given.shape == own.shape or given.dim() != 3:
            return self.native_size
        patch = getattr(getattr(network, "patch_embed", None), "patch_size", None)
        return isqrt(given.shape[1]) * patch[0] if patch else self.native_size

    def stages(self, network: nn.Module) -> list[Weights]:
        from timm.models import group_parameters

        if self.residual:
            return resnet_stages(network)
        if (matcher := getattr(network, "group_matcher", None)) is None:
            return [list(network.parameters())]
        groups = group_parameters(network, matcher(coarse=True), return_values=True)
        stem, *stages = (groups[index] for index in sorted(groups))
        return [stem + stages[0], *stages[1:]] if stages else [stem]

    def stage_ends(self, network: nn.Module) -> dict[int, nn.Module]:
        if self.residual:
            return resnet_stage_ends(network)
        described: Any = network.feature_info  # in a ViT, timm lists each block
        stem = {0: network.get_submodule("patch_embed")} if hasattr(network, "patch_embed") else {}
        return stem | {n: network.get_submodule(s["module"]) for n, s in enumerate(described, 1)}

    def _inspect(self, network: nn.Module, size: int) -> str | None:
        if objection := super()._inspect(network, size):
            return objection
        if size != self.native_size and _config(self.model).fixed_input_size:
            try:
                network.load_state_dict(_create(self.model).state_dict())
            except RuntimeError:  # such as an MLP-Mixer, which has a weight per pair of patches
                return f"{self.name} needs an image_size of {self.native_size} for its weights"
        return None

    def patch_size(self, network: nn.Module) -> int | None:
        from timm.layers import PatchEmbed

        embedding: Any = getattr(network, "patch_embed", None)
        if not (isinstance(embedding, PatchEmbed) and _config(self.model).fixed_input_size):
            return None
        # A few models were published at a size that their patches do not divide.
        return None if embedding.img_size[0] == self.native_size else embedding.patch_size[0]

    def for_inference(self, network: nn.Module) -> nn.Module:
        return quick_vit.quicken(network) if quick_vit.fits(network) else network

    def warnings(self, weights: str) -> list[str]:
        import timm

        source = self.default_weights if weights == "default" else weights
        tagged = source.partition(ON_THE_HUB)[2]
        if tagged not in (published := timm.list_pretrained()):
            return []
        config, found = _config(tagged), []
        architecture = self.model.partition(".")[0]
        if weights == "default" and self.model == architecture:
            if len(tags := timm.list_pretrained(f"{architecture}.*")) > 1:
                found.append(
                    f"{self.name} has {len(tags)} sets of weights, and timm's default is "
                    f"{TIMM}{tagged}. Give that name or another tag, to say which you mean."
                )
        elif (tuple(config.mean), tuple(config.std)) != (self.mean, self.std):
            found.append(
                f"The weights {weights} expect another normalisation than {self.name} has. "
                f"Use the backbone {TIMM}{tagged}."
            )
        quick = tagged if "quickgelu" in tagged else tagged.replace("_clip_", "_clip_quickgelu_")
        if "quickgelu" in quick and "quickgelu" not in architecture and quick in published:
            found.append(
                f"The weights of {tagged} were trained with QuickGELU, but {self.name} "
                f"has GELU. Use the backbone {TIMM}{quick}."
            )
        return found


@cache
def timm_backbone(name: str) -> Backbone:
    import timm

    model, _, pooling = name.partition(":")
    if model not in (known := {*timm.list_models(), *timm.list_pretrained()}):
        nearest = get_close_matches(model, known, n=1)
        hint = f" Did you mean '{TIMM}{nearest[0]}'?" if nearest else ""
        raise InputError(f"timm has no model '{model}'.{hint}")
    is_vit = timm.models.is_model_in_modules(model, ["vision_transformer", "eva"])
    if pooling and not (is_vit and pooling in POOLINGS):
        raise InputError(f"Only a ViT's name may have an ending, and only :token or :avg: {name}.")
    # DINOv3's authors read the class token, as transformers does. timm would average the patches.
    corrected = is_vit and "dinov3" in model and not pooling
    config, residual = _config(model), False
    if timm.models.is_model_in_modules(model, ["resnet"]):
        with torch.device("meta"):
            residual = isinstance(_create(model).bn1, nn.BatchNorm2d)
    tagged = ".".join(filter(None, [model.partition(".")[0], config.tag]))
    return TimmBackbone(
        TIMM + name,
        partial(_build, model, "token" if corrected else pooling),
        1 if config.fixed_input_size else (config.min_input_size or (32,))[-1],
        residual=residual,
        mean=tuple(config.mean),
        std=tuple(config.std),
        native_size=config.input_size[-1],
        default_weights=ON_THE_HUB + tagged,
        version=2 if corrected else 1,
    )


def _config(model: str) -> Any:
    import timm

    return timm.get_pretrained_cfg(model) or timm.models.PretrainedCfg()


def _create(model: str, pretrained: bool = False, **options: Any) -> nn.Module:
    import timm

    return timm.create_model(model, pretrained=pretrained, num_classes=0, **options)


def _build(model: str, pooling: str, channels: int, size: int) -> nn.Module:
    config = _config(model)
    resized = config.fixed_input_size and size != config.input_size[-1]
    network: Any = _create(model, img_size=size) if resized else _create(model)
    if config.fixed_input_size:
        network.register_load_state_dict_pre_hook(partial(_resize_weights, model, size))
    if pooling:  # given at its creation, this would also rename the last norm's weights
        network.reset_classifier(0, global_pool=pooling)
    return network


def _resize_weights(
    model: str, size: int, network: nn.Module, weights: dict[str, Tensor], prefix: str, *_: object
) -> None:
    """Let timm resize the position embeddings of pretrained weights for another image size."""
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    given = {name: weights[prefix + name] for name in shapes if prefix + name in weights}
    if any(tensor.shape != shapes[name] for name, tensor in given.items()):
        source = {"state_dict": given}
        with torch.random.fork_rng(devices=[]):
            resized = _create(model, True, img_size=size, pretrained_cfg_overlay=source)
        weights.update({prefix + n: t for n, t in resized.state_dict().items() if n in given})
