"""Finds a backbone's tensors in a training script's checkpoint, and runs none of its code."""

import pickle
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

USUAL_PLACES = ("state_dict.", "model_state_dict.", "model.")
# Levels that a pickled module and `torch.compile` add to a tensor's name.
PLUMBING = ("_modules", "_parameters", "_buffers", "_orig_mod")
REBUILT = {
    ("collections", "OrderedDict"),
    ("torch._utils", "_rebuild_tensor_v2"),
    ("torch._utils", "_rebuild_parameter"),
}


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Every tensor in the file. Its name is the keys that lead to it, joined by dots."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    return dict(_flattened(load_file(path) if is_safetensors else _unpickled(path)))


def best_prefixes(found: Collection[str], wanted: Collection[str]) -> list[str]:
    """The prefixes under which most of the wanted names are found. The one to take comes first."""
    counts = Counter(name[:i] for name in found for i in range(len(name)) if name[i:] in wanted)
    most = max(counts.values(), default=0)
    best = [prefix for prefix, count in counts.items() if count == most] or [""]
    return sorted(best, key=lambda prefix: [not prefix.startswith(p) for p in USUAL_PLACES])


def _unpickled(path: Path) -> object:
    with warnings.catch_warnings(action="ignore"):  # they advise other arguments of `torch.load`
        try:
            return torch.load(path, "cpu", weights_only=True)
        except RuntimeError as error:
            if "TorchScript" not in str(error):
                raise
            raise ValueError("it is TorchScript, which is code. Save its state_dict().") from error
        except pickle.UnpicklingError:  # it holds more than tensors and plain values
            inert = SimpleNamespace(
                __name__="", Unpickler=_Unpickler, load=lambda f, **k: _Unpickler(f, **k).load()
            )
            return torch.load(path, "cpu", inert, weights_only=False)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module, name) if (module, name) in REBUILT else _Inert


class _Inert(dict[Any, Any]):
    """Stands for any class or function that a file names. It only keeps what is put into it."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __call__(self, *_: object) -> "_Inert":
        return _Inert()

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.update(state)

    append = extend = add = __call__


def _flattened(
    value: object, keys: tuple[str, ...] = (), parents: tuple[int, ...] = ()
) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield ".".join(key for key in keys if key not in PLUMBING), value.detach()
    elif isinstance(value, Mapping | list | tuple) and id(value) not in parents:
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(inner, (*keys, *str(key).split(".")), (*parents, id(value)))
