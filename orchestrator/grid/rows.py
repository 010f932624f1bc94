"""The rows that a grid asks for: one per listed method and per combination of swept values."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Annotated, Any

from pydantic import Field

from dabench.errors import InputError
from dabench.hparams import Role
from dabench.methods import Method
from dabench.methods.registry import method_named
from dabench.orchestrator.grid.definition import MOST_TRIALS, Grid
from dabench.orchestrator.grid.items import Dataset, Variant
from dabench.orchestrator.grid.keys import Known, by_method, checked_keys, checked_value, keys_of
from dabench.orchestrator.grid.values import check, mapping, text
from dabench.orchestrator.records.grid import spelled, with_keys

LONGEST_LABEL = 60

Keys = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Row:
    """A row of the leaderboard, with its keys checked."""

    method: type[Method]
    keys: Keys = field(default_factory=dict)  # its own, with the values that flags give them
    label: str = ""
    swept: tuple[str, ...] = ()  # the keys that a sweep gave it, which follow its label
    datasets: tuple[Dataset, ...] = ()  # where it runs, with its keys there; empty for everywhere
    added: bool = False  # as another row's matched baseline

    @property
    def variant(self) -> str:
        return spelled(self.keys)

    def __str__(self) -> str:
        return with_keys(self.method.name, self.keys)

    def keys_by_seed(self, there: Keys, seeds: Sequence[int]) -> list[tuple[Sequence[int], Keys]]:
        """Groups of seeds, each with its keys. `there` is what the row has for one dataset."""
        common = {key: value for key, value in there.items() if key != "seeds"}
        own = there.get("seeds", {})
        groups = [([seed], common | keys) for seed, keys in own.items() if seed in seeds]
        rest = [seed for seed in seeds if seed not in own] if own else seeds
        return [*([(rest, common)] if rest else []), *groups]


def list_rows(grid: Grid, known: Known) -> list[Row]:
    methods = [method_named(variant.method, known) for variant in grid.methods]
    flags = by_method(grid.flags, methods, known)
    sweeps = by_method(grid.sweep, methods, known, _checked_values)
    rows = [
        row
        for method, variant in zip(methods, grid.methods, strict=True)
        for row in _rows(method, variant, sweeps[method], flags[method])
    ]
    _refuse_look_alikes(rows)
    return rows


def _rows(method: type[Method], variant: Variant, sweep: Keys, flags: Keys) -> Iterator[Row]:
    typed = dict(variant.keys)
    label = "" if "label" in keys_of(method) else checked_label(typed.pop("label", None))
    own = {key: flags.get(key, value) for key, value in checked_keys(method, typed).items()}
    swept = {key: values for key, values in sweep.items() if key not in {*own, *flags}}
    if (count := math.prod(map(len, swept.values()))) > MOST_TRIALS:
        raise InputError(
            f"The sweep gives {method.name} {count:,} rows. The limit is {MOST_TRIALS:,} trials."
        )
    datasets = tuple(
        (name, _checked_for_dataset(method, f"{method.name} on {name}", keys, {*own, *swept}))
        for name, keys in variant.datasets
    )
    for values in product(*swept.values()):
        point = dict(zip(swept, values, strict=True))
        yield Row(method, own | point, label and with_keys(label, point), tuple(point), datasets)


def _checked_values(method: type[Method], key: str, values: Any) -> list[Any]:
    if not isinstance(values, list) or not values:
        raise InputError(f"The sweep of {key} needs a list of values, such as [1, 2, 4].")
    checked = {repr(found): found for found in (checked_value(method, key, v) for v in values)}
    if len(checked) < len(values):
        raise InputError(f"The sweep of {key} has a value twice.")
    return list(checked.values())


def checked_label(value: Any) -> str:
    label = "" if value is None else " ".join(text(value, "A label").split())
    has_control_code = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in label)
    if len(label) > LONGEST_LABEL or has_control_code:
        raise InputError(
            f"{label!r} cannot be a label: use up to {LONGEST_LABEL} printable characters."
        )
    return label


def _checked_for_dataset(method: type[Method], where: str, typed: Keys, own: set[str]) -> Keys:
    """A row's keys for one dataset. Under `seeds`, single seeds may have other values."""
    typed, seed_kind = dict(typed), Annotated[int, Field(ge=0)]
    listed = typed.pop("seeds", None) or {}
    if not isinstance(listed, dict):
        raise InputError(
            f"The `seeds` of {where} give keys to single seeds, as in `seeds: {{1: {{lr: 0.01}}}}`."
        )
    seeds = {
        check(seed_kind, seed, f"A seed of {where}"): checked_keys(method, mapping(keys, where))
        for seed, keys in listed.items()
    }
    common, by_seed = checked_keys(method, typed), set[str]().union(*seeds.values())
    if both := own & {*common, *by_seed}:
        raise InputError(f"{where} sets {min(both)}, which the whole row sets or sweeps too.")
    if fixed := {key for key in by_seed if Role.UNSEARCHED in keys_of(method)[key].role}:
        raise InputError(
            f"The seeds of {where} cannot differ in {min(fixed)}: "
            "they share their budget, network and data."
        )
    return common | ({"seeds": seeds} if seeds else {})


def _refuse_look_alikes(rows: Sequence[Row]) -> None:
    """A row is known by its method and its own keys, and readers know it by its label."""
    by_name: dict[str, Row] = {}
    by_label: dict[str, Row] = {}
    for row in rows:
        twin = by_name.setdefault(str(row), row)
        has_keys = any(keys for _, keys in (*twin.datasets, *row.datasets))
        if twin.label != row.label or (has_keys and twin.datasets != row.datasets):
            raise InputError(
                f"Two items of `methods` are both the row {row}, with different labels or "
                "keys per dataset. Merge them, or give one a key of its own."
            )
        if str(other := by_label.setdefault(row.label or str(row), row)) != str(row):
            raise InputError(
                f"{other} and {row} would both be shown as '{row.label or str(row)}'. "
                "Give each a label of its own."
            )
