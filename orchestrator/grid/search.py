"""A search: what a grid asks for, and each sample's draws."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from random import Random
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from dabench.errors import InputError
from dabench.hparams import LogUniform, OneOf, Space, Uniform
from dabench.names import choose
from dabench.orchestrator.grid.values import Count, check, mapping
from dabench.seeds import derive_seed

RANGES: dict[str, type[Uniform | LogUniform]] = {"uniform": Uniform, "log_uniform": LogUniform}


def draw(space: Space, name: str, sample: int, default: Any, seed: int | None = None) -> Any:
    """Each draw has its own random stream, so more samples or keys change no earlier draw.

    Without a `seed`, it is the draw that all seeds share.
    """
    own = () if seed is None else (seed,)
    value = space.draw(Random(derive_seed(sample, "search", name, *own)), default)
    return round(value) if type(default) is int and isinstance(value, float) else value


def _read_space(key: str, value: Any) -> Space:
    where = f"search.space.{key}"
    if isinstance(value, list) and value:
        return OneOf(tuple(value))
    if not isinstance(value, dict) or len(value) != 1:
        raise InputError(
            f"{where} must be a list of values, {{uniform: [low, high]}} or "
            "{log_uniform: [low, high]}."
        )
    [(typed, ends)] = value.items()
    kind = RANGES[choose(str(typed), RANGES, "kind of range")]
    if not isinstance(ends, list) or len(ends) != 2:
        raise InputError(f"{where} needs two ends: {{{typed}: [low, high]}}.")
    end = Annotated[float, Field(allow_inf_nan=False, gt=0 if kind is LogUniform else None)]
    low, high = (check(end, number, f"An end of {where}") for number in ends)
    if low >= high:
        raise InputError(f"{where} must rise: {low:g} is not below {high:g}.")
    return kind(low, high)


def _read_spaces(value: Any) -> dict[str, Space]:
    return {key: _read_space(key, space) for key, space in mapping(value, "search.space").items()}


def _as_typed(spaces: Mapping[str, Any]) -> dict[str, Any]:
    names = {kind: name for name, kind in RANGES.items()}
    return {
        key: space.values if isinstance(space, OneOf) else {names[type(space)]: astuple(space)}
        for key, space in spaces.items()
    }


Spaces = Annotated[Any, PlainValidator(_read_spaces), PlainSerializer(_as_typed)]


@dataclass(frozen=True)
class Search:
    samples: Count = 1  # sample 0 is the default configuration
    space: Spaces = field(default_factory=dict)  # by key; they override the methods' own
    early_stopping: bool = False
    by_seed: bool = False  # each seed draws its own samples
