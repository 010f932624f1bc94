"""Pretrained weights, checked against their backbone and stored under their fingerprint."""

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save

from dabench.errors import InputError
from dabench.log import log
from dabench.methods.networks.backbones import TwoTowers, find_backbone
from dabench.methods.networks.backbones.hub import reason_for
from dabench.orchestrator.records.spec import weights_fingerprint, weights_path
from dabench.orchestrator.workspace.checkpoint_file import best_prefixes, read_tensors
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.storage import Folder

# What is no name on the hub, which has at most one slash and no such start or ending.
WEIGHTS_FILE = r"(?:.*?\.(?:safetensors|pt|pth|bin|ckpt|tar)|(?:[/~.]|[^/,]+/[^/,]+/).*?)"
CLASSIFIERS = ("fc.", "classifier.", "classif.", "head.", "head_dist.", "last_linear.")
OF_OPEN_CLIP = "\nThey are a CLIP's. Use the backbone clip_b32, clip_b16 or clip:NAME."
RECORD = rb'\{"fingerprint": "([0-9a-f]{16})".*'  # the small file that names the stored weights


@dataclass(frozen=True)
class Pretrained:
    backbone: str
    name: str  # "none", "default", a Hugging Face model or a file

    def __str__(self) -> str:
        return f"{self.name} weights for {self.backbone}"

    @property
    def command(self) -> str:
        return f"dabench weights {find_backbone(self.backbone).arguments} {shlex.quote(self.name)}"

    @property
    def label(self) -> str:
        """How tables name these weights. A random start has no name."""
        if self.name == "none":
            return ""
        if self.name == "default":
            return find_backbone(self.backbone).default_weights
        return self.file.name if self.file else self.name

    def warnings(self) -> list[str]:
        return find_backbone(self.backbone).warnings(self.name)

    def fingerprint(self, data: DataFolder) -> str | None:
        """The hash that a spec holds for these weights, or None if they must be fetched first."""
        # Checking the content of a remote file would download it, which planning must not do.
        return self._stored(data.folder, check_content=not data.folder.remote)

    def fetch(self, data: DataFolder) -> str:
        """Store the weights unless an intact copy is there, and return their fingerprint."""
        if known := self._stored(data.folder, check_content=True):
            return known
        if (backbone := find_backbone(self.backbone)).small:
            raise InputError(f"{self.backbone} trains from scratch, so its `weights` are `none`.")
        if self.name == "default" and not backbone.default_weights:
            raise InputError(f"{self.backbone} has no default weights. Name a file of them.")
        content = save(self._fitted(self._load()))
        fingerprint = weights_fingerprint(content)
        data.folder.write(weights_path(fingerprint), content)
        data.folder.write(self._record_name(), json.dumps({"fingerprint": fingerprint}).encode())
        return fingerprint

    def _stored(self, folder: Folder, check_content: bool) -> str | None:
        if self.name == "none":
            return "none"
        path = self._record_name()
        if (record := folder.read(path)) is None:
            return None
        if named := re.fullmatch(RECORD, record):
            fingerprint = named[1].decode()
            path = weights_path(fingerprint)
            if not check_content or weights_fingerprint(folder.read(path) or b"") == fingerprint:
                return fingerprint
        log.warning(
            f"{folder.uri}/{path} is damaged or missing, so the {self} must be fetched again."
        )
        return None

    @property
    def file(self) -> Path | None:
        path = Path(self.name).expanduser()
        if self.name not in ("none", "default") and path.is_file():
            return path
        if re.fullmatch(WEIGHTS_FILE, self.name):
            raise InputError(f"There is no weights file {self.name}.")
        return None

    @property
    def _hint(self) -> str:
        if self.file or self.name == "default" or self.name.startswith("timm/"):
            return ""
        return f"\nIf it is a transformers model, make it the backbone: backbone=hf:{self.name}"

    def _record_name(self) -> str:
        if self.file:
            with self.file.open("rb") as file:
                source = hashlib.file_digest(file, "sha256")
        else:
            source = hashlib.sha256(self.name.encode())
        layout = re.sub(r"[^\w.]", "-", find_backbone(self.backbone).weights_key)
        return f"_weights/{layout}-{source.hexdigest()[:16]}.json"

    def _load(self) -> Mapping[str, torch.Tensor]:
        try:
            if self.name == "default":
                return find_backbone(self.backbone).published_weights()
            from huggingface_hub import hf_hub_download

            return read_tensors(self.file or Path(hf_hub_download(self.name, "model.safetensors")))
        except Exception as error:  # each of these libraries has errors of its own
            raise InputError(
                f"Could not get the {self}: {reason_for(error)}.\n"
                "Set `weights` to a Hugging Face model, a file, or `none` for a random start."
            ) from error

    def _fitted(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The backbone's own tensors. Every one must be there. A classifier's are dropped."""
        backbone = find_backbone(self.backbone)
        if isinstance(backbone, TwoTowers):
            try:
                return backbone.stored_form(tensors)
            except Exception as error:  # also those of the hub, which has the tokenizer
                raise InputError(f"The {self} do not fit it: {reason_for(error)}.") from error
        prefix, *others = best_prefixes(tensors, backbone.outline().state_dict())
        inside = tuple(other for other in others if other.startswith(prefix))
        found = {
            name.removeprefix(prefix): tensor
            for name, tensor in tensors.items()
            if name.startswith(prefix) and not name.startswith(inside)
        }
        fitted = backbone.build(3, backbone.size_for(found)).state_dict()
        for name, tensor in fitted.items():
            if name.endswith("num_batches_tracked"):  # older files lack this counter
                continue
            if name not in found:
                raise InputError(
                    f"The {self} do not fit it: they have no {name}. Their names begin with: "
                    f"{', '.join(list(tensors)[:3]) or '(there is no tensor)'}.{self._hint}"
                    + (OF_OPEN_CLIP if "visual.class_embedding" in tensors else "")
                )
            if found[name].shape != tensor.shape:
                raise InputError(
                    f"The {self} do not fit it: their {name} has the shape "
                    f"{list(found[name].shape)}, and it needs {list(tensor.shape)}.{self._hint}"
                )
            tensor.copy_(found[name])
        # Without this check, ResNet-34's weights would pass as ResNet-18's.
        if extra := [n for n in found if n not in fitted and not n.startswith(CLASSIFIERS)]:
            raise InputError(f"The {self} do not fit it: it has no {extra[0]}.")
        if prefix or others:
            passed = f" Not taken: {', '.join(f'{other}*' for other in others)}." if others else ""
            print(f"Taking the tensors {prefix}* of {self.name}.{passed}", file=sys.stderr)
        return {name: tensor.contiguous().clone() for name, tensor in fitted.items()}
