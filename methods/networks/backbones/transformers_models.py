"""Image models of Hugging Face's transformers library, from the hub or from a folder.

The driver reads a model's configuration once, and the spec carries it. So workers and
`trial predict` build the network without the hub or the folder.
"""

import hashlib
import inspect
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dabench.errors import InputError
from dabench.methods.networks.backbones.base import Backbone, with_hash, without_hash
from dabench.methods.networks.backbones.hub import reason_for
from dabench.methods.networks.backbones.preprocessing import preprocessing_of

HF = "hf:"
CONFIG = "config.json"
WEIGHT_FILES = ".safetensors", ".bin"
# These keys, and those that start with _, are left out of a configuration.
UNREAD_KEYS = {
    *("architectures", "transformers_version", "id2label", "label2id", "dtype", "torch_dtype"),
    # These could make transformers download code and run it.
    *("auto_map", "attn_implementation", "experts_implementation", "quantization_config"),
}


@dataclass(frozen=True)
class TransformersBackbone(Backbone):
    # Only the driver knows these.
    location: str = ""  # its folder, or its name on the hub, perhaps with @REVISION
    commit: str = ""  # on the hub

    @property
    def arguments(self) -> str:
        return shlex.quote(HF + self.location)

    @property
    def weights_key(self) -> str:
        import transformers  # it renames tensors from one release to another

        return f"{self.name}-{transformers.__version__}{self.commit and '-'}{self.commit}"

    def published_weights(self) -> Mapping[str, Tensor]:
        from transformers import AutoModel, logging

        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # it would warn about the classifier that is left out
        try:
            network, report = AutoModel.from_pretrained(
                **_place(self.location, self.commit),
                config=_configuration(self.definition),
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
        finally:
            logging.set_verbosity(verbosity)
        # transformers fills missing tensors at random. Without them, the weights are refused.
        weights = _without_dense_pooler(network).state_dict()
        return {name: weights[name] for name in weights if name not in report["missing_keys"]}

    def stage_ends(self, network: nn.Module) -> dict[int, nn.Module]:
        """A model keeps its blocks or stages in its first list of modules."""
        lists = (module for module in network.modules() if isinstance(module, nn.ModuleList))
        return dict(enumerate(next(lists, ()), start=1))

    def patch_size(self, network: nn.Module) -> int | None:
        size = getattr(network.config, "patch_size", None)
        return size if isinstance(size, int) else None


def transformers_backbone(place: str) -> Backbone:
    """`place` is a folder that `save_pretrained` wrote, or else a name on the hub."""
    check_installed(HF + place)
    if not (folder := Path(place).expanduser()).is_dir():
        return _from_hub(place)
    files = sorted(file for file in folder.iterdir() if file.suffix in (".json", *WEIGHT_FILES))
    return _from_folder(folder.resolve(), tuple((f, f.stat().st_mtime_ns) for f in files))


@cache
def from_definition(name: str, definition: str) -> TransformersBackbone:
    check_installed(name)
    parts = json.loads(definition)
    return TransformersBackbone(
        name,
        partial(_build, definition),
        mean=tuple(parts["mean"]),
        std=tuple(parts["std"]),
        default_weights=without_hash(name).removeprefix(HF),
        definition=definition,
    )


def check_installed(name: str) -> None:
    if find_spec("transformers") is None:
        raise InputError(f"{name} needs the transformers library: pip install transformers")


@cache
def _from_hub(location: str) -> Backbone:
    from huggingface_hub import hf_hub_download

    model, _, revision = location.partition("@")
    try:
        config = Path(hf_hub_download(model, CONFIG, revision=revision or None))
    except Exception as error:  # the hub's client has many kinds of error
        raise InputError(
            f"{location} is no folder here, and the Hugging Face hub did not give its {CONFIG}: "
            f"{reason_for(error)}."
        ) from error
    commit = config.parent.name  # the hub's cache has a folder per commit
    backbone = _read(location.lower(), location, commit, config)
    return replace(backbone, default_weights=f"{model}@{commit}")


@cache
def _from_folder(folder: Path, files: tuple[tuple[Path, int], ...]) -> Backbone:
    """The files come with their modification times, so that a changed folder is read again."""
    digests = []
    for path in (path for path, _ in files if path.suffix in WEIGHT_FILES):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return _read(folder.name, str(folder), "", folder / CONFIG, weights=digests)


def _read(label: str, location: str, commit: str, config: Path, **more: Any) -> Backbone:
    try:
        keys = json.loads(config.read_bytes(), object_hook=without_unread_keys)
        keys = keys.get("vision_config", keys)  # of CLIP and its like, only the image encoder
        kind = str(keys.get("model_type"))
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(
            f"{location} needs a {CONFIG} as `save_pretrained` writes it "
            f"({type(error).__name__}: {error})."
        ) from error
    _check_kind(location, kind)
    parts = {"config": keys, **read_processor(location, commit)[0], **more}
    definition = json.dumps(parts, sort_keys=True)
    name = with_hash(HF + label, hashlib.sha256(definition.encode()).hexdigest())
    return replace(from_definition(name, definition), location=location, commit=commit)


def read_processor(location: str, commit: str) -> tuple[dict[str, Any], int | None]:
    """What it does to a pixel, and the filter that it resizes with."""
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(
            **_place(location, commit), trust_remote_code=False
        )
        return preprocessing_of(processor, location), getattr(processor, "resample", None)
    except InputError:
        raise
    except Exception as error:  # each processor has errors of its own
        raise InputError(
            f"{location} needs an image processor, which says how to normalise its inputs. Save "
            f"one beside the model with `save_pretrained`. The cause: {reason_for(error)}."
        ) from error


def _place(location: str, commit: str) -> dict[str, Any]:
    name = location.partition("@")[0] if commit else location
    return {"pretrained_model_name_or_path": name, "revision": commit or "main"}


def without_unread_keys(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: keys[key] for key in keys if key not in UNREAD_KEYS and not key.startswith("_")}


def _check_kind(location: str, kind: str) -> None:
    from transformers import CONFIG_MAPPING, MODEL_MAPPING

    if kind not in CONFIG_MAPPING or CONFIG_MAPPING[kind] not in MODEL_MAPPING:
        raise InputError(
            f"{location} is of the type '{kind}', which the installed transformers does not have. "
            "dabench never runs code that comes with a checkpoint."
        )
    if kind.startswith("timm"):
        raise InputError(f"{location} is a timm model. Name it as timm:NAME.")
    # A detector or a captioner holds other models, which transformers may fetch from the hub.
    if CONFIG_MAPPING[kind].sub_configs:
        raise InputError(f"{location} is a '{kind}' model, and that is not a plain image encoder.")


def _configuration(definition: str) -> Any:
    from transformers import AutoConfig

    keys = json.loads(definition)["config"]
    if "mask_ratio" in keys:  # a masked autoencoder would hide most patches of each image
        keys["mask_ratio"] = 0.0
    return AutoConfig.for_model(**keys)


def _build(definition: str, channels: int, size: int) -> nn.Module:
    from transformers import AutoModel

    config = _configuration(definition)
    network = _without_dense_pooler(AutoModel.from_config(config, trust_remote_code=False))
    # Hooks, unlike a wrapping module, leave the tensors with the names that transformers gives.
    if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        network.register_forward_pre_hook(_resize_positions, with_kwargs=True)
    if json.loads(definition).get("bgr"):
        network.register_forward_pre_hook(_reverse_channels)
    network.register_forward_hook(_pool)
    return network


def _without_dense_pooler(network: Any) -> nn.Module:
    """A ViT's classifier reads the class token, so most checkpoints lack this layer."""
    if hasattr(getattr(network, "pooler", None), "dense"):
        network.pooler = None
    return network


def _resize_positions(network: nn.Module, images: Any, options: dict[str, Any]) -> Any:
    return images, options | {"interpolate_pos_encoding": True}


def _reverse_channels(network: nn.Module, images: Any) -> Tensor:
    return images[0].flip(1)


def _pool(network: nn.Module, images: Any, output: Any) -> Tensor:
    """The model's own pooled output; else its class token; else the mean over positions."""
    if getattr(output, "pooler_output", None) is not None:
        return output.pooler_output.flatten(1)
    states = output.last_hidden_state
    if states.dim() == 4:
        return states.mean((2, 3))
    has_class_token = getattr(getattr(network, "embeddings", None), "cls_token", None) is not None
    return states[:, 0] if has_class_token else states.mean(1)
