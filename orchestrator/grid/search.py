"""A search: what a grid asks for, and each sample's draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Annotated, Any

from pydantic import Field

from dabench.errors import InputError
from dabench.hparams import LogUniform, OneOf, Space, Uniform
from dabench.names import choose
from dabench.orchestrator.grid.values import check, mapping, section
from dabench.seeds import derive_seed

RANGES: dict[str, type[Uniform | LogUniform]] = {"uniform": Uniform, "log_uniform": LogUniform}


@dataclass(frozen=True)
class Search:
    samples: int = 1  # sample 0 is the default configuration
    space: Mapping[str, Space] = field(default_factory=dict)  # it overrides the methods' own spaces
    early_stopping: bool = False
    by_seed: bool = False  # each seed draws its own samples


def read_search(value: Any) -> Search:
    given = section(value, ("samples", "space", "early_stopping", "by_seed"), "search")
    spaces = mapping(given.get("space"), "search.space")
    return Search(
        samples=read_samples(given.get("samples", 1)),
        space={key: _read_space(key, space) for key, space in spaces.items()},
        early_stopping=check(bool, given.get("early_stopping", False), "search.early_stopping"),
        by_seed=check(bool, given.get("by_seed", False), "search.by_seed"),
    )


def read_samples(value: Any) -> int:
    return check(Annotated[int, Field(ge=1)], value, "samples")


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
