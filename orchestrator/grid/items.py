"""An item of a grid's `methods` or `datasets`: a name, or a name with keys of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dabench.errors import InputError
from dabench.orchestrator.grid.values import listed, mapping, text

Item = str | Mapping[str, Any]  # as YAML text or as a mapping
Dataset = tuple[str, Mapping[str, Any]]  # a suite or task, and its keys


@dataclass(frozen=True)
class Variant:
    """An item of `methods`, as it was typed. `rows.py` checks it, and applies the sweep to it."""

    method: str
    keys: Mapping[str, Any] = field(default_factory=dict)
    datasets: tuple[Dataset, ...] = ()  # the row runs only on these; by default on all

    def as_item(self) -> Item:
        limits = {"datasets": [as_item(*dataset) for dataset in self.datasets]}
        return as_item(self.method, {**self.keys, **(limits if self.datasets else {})})


def as_item(name: str, keys: Mapping[str, Any]) -> Item:
    return {name: dict(keys)} if keys else name


def read_variant(item: Any) -> Variant:
    method, keys = _named(item, "method", "dsn: {similarity: mmd}")
    limited = "datasets" in keys
    datasets = tuple(map(read_dataset, listed(keys.pop("datasets", None))))
    if limited and not datasets:
        raise InputError(f"The `datasets` of {method} must name at least one.")
    return Variant(method, keys, datasets)


def read_dataset(item: Any) -> tuple[str, dict[str, Any]]:
    return _named(item, "dataset", "digits/mnist:usps: {protocol: adda}")


def _named(item: Any, kind: str, example: str) -> tuple[str, dict[str, Any]]:
    """An item of a list: a name, or a name with keys of its own."""
    if not isinstance(item, dict):
        return text(item, f"A {kind}"), {}
    if len(item) != 1:
        raise InputError(
            f"Write one {kind} per item, with its keys, such as `- {example}`. "
            f"This item has {len(item)}: {', '.join(map(str, item))}."
        )
    [(name, keys)] = item.items()
    if not isinstance(keys, dict | None):
        raise InputError(
            f"A colon and a space after {name} must be followed by keys, as in `{example}`."
        )
    return text(name, f"A {kind}"), mapping(keys, str(name))
