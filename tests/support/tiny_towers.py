"""Tiny CLIPs and SigLIPs with random weights, saved as their libraries save them."""

import json
import string
from copy import deepcopy

import numpy as np
import torch
from safetensors.torch import save_file

from dabench.methods import find_method

SIDE = 16
MEAN, STD = [0.1, 0.2, 0.3], [0.5, 0.6, 0.7]
SMALL = {"layers": 2, "width": 16}
CLIP = {
    "embed_dim": 12,
    "quick_gelu": True,
    "vision_cfg": SMALL | {"image_size": SIDE, "patch_size": 4, "head_width": 8},
    "text_cfg": SMALL | {"heads": 2, "context_length": 24},
}
SIGLIP = {
    "embed_dim": 64,
    "custom_text": True,
    "init_logit_bias": -10,
    "vision_cfg": {"image_size": SIDE, "timm_model_name": "test_vit", "timm_pool": "avg"},
    "text_cfg": CLIP["text_cfg"]
    | {"vocab_size": 64, "no_causal_mask": True, "pool_type": "last", "proj_bias": True}
    | {"hf_tokenizer_name": "any", "tokenizer_kwargs": {"clean": "canonicalize"}},
}


def open_clip_checkpoint(folder, config=CLIP):
    from open_clip import CLIP, CustomTextCLIP

    keys = deepcopy(config)
    model = (CustomTextCLIP if keys.pop("custom_text", False) else CLIP)(**keys)
    random = np.random.RandomState(0)  # the same bits everywhere, because ids hash them
    for name, tensor in sorted(model.state_dict().items()):
        is_gain = tensor.dim() == 1 and name.endswith("weight")
        tensor.copy_(torch.tensor(is_gain + random.uniform(-0.3, 0.3, tensor.shape)))
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    described = {"model_cfg": config, "preprocess_cfg": {"mean": MEAN, "std": STD}}
    (folder / "open_clip_config.json").write_text(json.dumps(described))
    if "hf_tokenizer_name" in config["text_cfg"]:
        _save_tokenizer(folder)


def transformers_checkpoint(folder, kind):
    import transformers

    small = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    small |= {"intermediate_size": 16}
    text = small | {"vocab_size": 64, "max_position_embeddings": 24}
    text |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    vision = small | {"image_size": SIDE, "patch_size": 4}
    config = transformers.AutoConfig.for_model(
        kind, text_config=text, vision_config=vision, projection_dim=12
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    size = {"size": {"height": SIDE, "width": SIDE}, "do_center_crop": False}
    steps = {"image_mean": MEAN, "image_std": STD, "resample": 3, **size}
    (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    _save_tokenizer(folder)


def _save_tokenizer(folder):
    from tokenizers import Tokenizer, models, processors
    from transformers import PreTrainedTokenizerFast

    tokens = ["<unk>", "</s>", *string.ascii_lowercase, *string.digits, " "]
    letters = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, [], unk_token="<unk>"))
    letters.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    PreTrainedTokenizerFast(tokenizer_object=letters, pad_token="</s>").save_pretrained(folder)


def keys_for(method, data_dir):
    """What puts a tiny CLIP under a method that needs a text tower. Other methods get nothing."""
    return clip_keys(data_dir) if find_method(method).assumes.get("text_head") else {}


def clip_keys(data_dir):
    if not (folder := data_dir / "_tiny_clip").exists():
        open_clip_checkpoint(folder)
    return {"backbone": f"clip:{folder}", "weights": "default", "image_size": SIDE}
