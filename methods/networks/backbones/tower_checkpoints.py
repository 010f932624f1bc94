"""Reads what `clip:NAME` means from the hub or from a folder. The spec then carries it."""

import hashlib
import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from dabench.errors import InputError
from dabench.methods.networks.backbones import transformers_models
from dabench.methods.networks.backbones.base import with_hash, without_hash
from dabench.methods.networks.backbones.hub import file_of, reason_for
from dabench.methods.networks.backbones.two_towers import CLIP, TwoTowers, two_towers

OPEN_CLIP, TRANSFORMERS = "open_clip_config.json", "config.json"
KINDS = "clip", "siglip"  # of transformers' models
BICUBIC = 3  # as Pillow numbers it


def clip_backbone(place: str) -> TwoTowers:
    if not (folder := Path(place).expanduser()).is_dir():
        return _from_hub(place)
    files = sorted(file for file in folder.iterdir() if file.is_file())
    return _from_folder(folder.resolve(), tuple((f, f.stat().st_mtime_ns) for f in files))


def from_definition(name: str, definition: str) -> TwoTowers:
    if json.loads(definition)["library"] == "transformers":
        transformers_models.check_installed(name)
    weights = without_hash(name).removeprefix(CLIP)
    return two_towers(name, definition, definition=definition, default_weights=weights)


@cache
def _from_hub(location: str) -> TwoTowers:
    model, _, revision = location.partition("@")
    for name in OPEN_CLIP, TRANSFORMERS:
        try:
            config = file_of(model, revision or "main", name)
        except Exception as error:  # the hub's client has many kinds of error
            cause = reason_for(error)
        else:
            commit = config.parent.name  # the hub's cache has a folder per commit
            backbone = _read(location.lower(), location, commit, config)
            return replace(backbone, default_weights=f"{model}@{commit}")
    raise InputError(
        f"{location} is no folder here, and the Hugging Face hub gave neither its {OPEN_CLIP} "
        f"nor its {TRANSFORMERS}: {cause}."
    )


@cache
def _from_folder(folder: Path, files: tuple[tuple[Path, int], ...]) -> TwoTowers:
    """The files come with their modification times, so that a changed folder is read again."""
    digests = []
    for path in (path for path, _ in files if path.suffix in (".json", ".safetensors", ".bin")):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    config = folder / (OPEN_CLIP if (folder / OPEN_CLIP).exists() else TRANSFORMERS)
    return _read(folder.name, str(folder), "", config, files=digests)


def _read(label: str, location: str, commit: str, config: Path, **more: Any) -> TwoTowers:
    describe = _of_open_clip if config.name == OPEN_CLIP else _of_transformers
    try:
        definition = json.dumps(describe(config, location, commit) | more, sort_keys=True)
        name = with_hash(CLIP + label, hashlib.sha256(definition.encode()).hexdigest())
        backbone = from_definition(name, definition)
        backbone.outline()
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own
        raise InputError(
            f"{location} is no CLIP or SigLIP as open_clip or transformers saves one "
            f"({type(error).__name__}: {reason_for(error)})."
        ) from error
    return replace(backbone, location=location, commit=commit)


def _of_open_clip(file: Path, location: str, commit: str) -> dict[str, Any]:
    from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD

    keys = json.loads(file.read_bytes())
    config, pixels = keys["model_cfg"], keys.get("preprocess_cfg", {})
    vision, text = config["vision_cfg"], config["text_cfg"]
    if ":" in vision.get("timm_model_name", "") or "hf_model_name" in text:
        raise ValueError("one of its towers is another model of the hub")
    if "multimodal_cfg" in config or {"tokenizer_type", "tokenizer_mode"} & text.keys():
        raise ValueError("it has a text decoder or a special tokenizer")
    vision |= {"timm_model_pretrained": False, "patch_dropout": 0.0}
    return {
        "library": "open_clip",
        "config": config,
        "mean": pixels.get("mean", OPENAI_DATASET_MEAN),
        "std": pixels.get("std", OPENAI_DATASET_STD),
        "interpolation": "bilinear" if pixels.get("interpolation") == "bilinear" else "bicubic",
        "size": int(vision.get("image_size", 224)),
        "pad_token": _pad_token(location, commit) if text.get("hf_tokenizer_name") else "",
    }


def _of_transformers(file: Path, location: str, commit: str) -> dict[str, Any]:
    config = json.loads(file.read_bytes(), object_hook=transformers_models.without_unread_keys)
    if (kind := config.get("model_type")) not in KINDS:
        raise ValueError(f"its model_type is {kind}")
    transformers_models.check_installed(CLIP + location)
    from transformers import AutoConfig

    pixels, resample = transformers_models.read_processor(location, commit)
    return {
        "library": "transformers",
        "config": config,
        **pixels,
        "interpolation": "bicubic" if resample == BICUBIC else "bilinear",
        "size": AutoConfig.for_model(**config).vision_config.image_size,
        "pad_token": _pad_token(location, commit),
    }


def _pad_token(location: str, commit: str) -> str:
    keys = json.loads(file_of(location, commit, "tokenizer_config.json").read_bytes())
    return token["content"] if isinstance(token := keys["pad_token"], dict) else token
