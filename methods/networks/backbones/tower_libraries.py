"""Builds one tower of a CLIP or a SigLIP, with the library that its checkpoint was saved by."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from dabench.methods.networks.backbones.hub import file_of

Tokenize = Callable[[Sequence[str]], Tensor]


class Tower(nn.Module):
    """A library's model, less all that only its other tower reads."""

    def __init__(self, towers: nn.Module, encode: str, keep: Callable[[str], bool]) -> None:
        super().__init__()
        for name in {name.partition(".")[0] for name in towers.state_dict()}:
            if not keep(name) or name.startswith("logit_"):
                delattr(towers, name)
        self.towers, self.encode = towers, encode

    def forward(self, inputs: Tensor) -> Tensor:
        output = getattr(self.towers, self.encode)(inputs)
        return getattr(output, "pooler_output", output)


@dataclass(frozen=True)
class Library:
    config: Mapping[str, Any]
    pad_token: str  # empty if the library has the tokenizer built in

    layout: ClassVar[str] = ""  # changes when the library may name its tensors otherwise

    def tower(self, side: str) -> Tower:
        """`image` or `text`. The other one is built as small as can be, and then dropped."""
        raise NotImplementedError

    def checkpoint(self, location: str, commit: str) -> Mapping[str, Tensor]:
        raise NotImplementedError

    def tokenizer(self, file: str) -> Tokenize:
        raise NotImplementedError

    def _padding(self, file: str, length: int, clean: Callable[[str], str]) -> Tokenize:
        """Always to the full length, because SigLIP reads the last position and has no mask."""
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(file)
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(self.pad_token))
        return lambda texts: torch.tensor([tokenizer.encode(clean(text)).ids for text in texts])


class OpenClip(Library):
    def tower(self, side: str) -> Tower:
        from open_clip import CLIP, CustomTextCLIP

        config = dict(self.config)
        kind = CustomTextCLIP if config.pop("custom_text", False) else CLIP
        if side == "image":
            config["text_cfg"] = {"vocab_size": 2, "width": 8, "heads": 1, "layers": 1}
            return Tower(kind(**config), "encode_image", lambda name: name == "visual")
        config["vision_cfg"] = {"image_size": 16, "width": 64, "layers": 1}
        return Tower(kind(**config), "encode_text", lambda name: name != "visual")

    def checkpoint(self, location: str, commit: str) -> Mapping[str, Tensor]:
        return load_file(file_of(location, commit, "open_clip_model.safetensors"))

    def tokenizer(self, file: str) -> Tokenize:
        from open_clip.tokenizer import SimpleTokenizer, get_clean_fn

        text = self.config["text_cfg"]
        length, options = text.get("context_length", 77), text.get("tokenizer_kwargs", {})
        if file:
            return self._padding(file, length, get_clean_fn(options.get("clean", "whitespace")))
        return SimpleTokenizer(context_length=length, clean=options.get("clean", "lower"))


class Transformers(Library):
    @property
    def layout(self) -> str:  # type: ignore[override]
        import transformers

        return transformers.__version__

    def tower(self, side: str) -> Tower:
        from transformers import AutoModel

        config, image = self._configuration(), side == "image"
        (config.text_config if image else config.vision_config).num_hidden_layers = 0
        return Tower(
            AutoModel.from_config(config, trust_remote_code=False),
            f"get_{side}_features",
            lambda name: name.startswith("text_") != image,
        )

    def checkpoint(self, location: str, commit: str) -> Mapping[str, Tensor]:
        from transformers import AutoModel

        towers, report = AutoModel.from_pretrained(
            location.partition("@")[0] if commit else location,
            revision=commit or "main",
            config=self._configuration(),
            dtype=torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
        )
        weights = towers.state_dict()  # it has filled the missing ones at random
        return {name: weights[name] for name in weights if name not in report["missing_keys"]}

    def tokenizer(self, file: str) -> Tokenize:
        length = self._configuration().text_config.max_position_embeddings
        return self._padding(file, length, str.lower)

    def _configuration(self) -> Any:
        from transformers import AutoConfig

        return AutoConfig.for_model(**self.config)


LIBRARIES: dict[str, type[Library]] = {"open_clip": OpenClip, "transformers": Transformers}
