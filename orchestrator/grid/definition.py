"""A grid as the user defines it: a YAML file or a built-in name, and flags over it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from dabench.errors import InputError
from dabench.names import choose, normalize
from dabench.orchestrator.grid.values import check, parse_yaml
from dabench.orchestrator.selection import find_rule

BUILT_IN = Path(__file__).parent / "builtin"
KEYS = ("name", "methods", "datasets", "seeds", "set", "selection", "resources", "keep", "plugins")
MOST_TRIALS = 100_000
LARGEST_FILE = 2**18


@dataclass(frozen=True)
class Variant:
    """A method with keys of its own: one row of the leaderboard."""

    method: str
    keys: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Resources:
    """What one trial reserves. What is not given follows from its backbone."""

    cpus: int | None = None
    gpus: float | None = None


@dataclass(frozen=True)
class Grid:
    name: str = "default"
    methods: tuple[Variant, ...] = ()
    datasets: tuple[str, ...] = ()
    seeds: Sequence[int] = (0,)
    set: Mapping[str, Any] = field(default_factory=dict)
    flags: Mapping[str, Any] = field(default_factory=dict)  # as `set`, but over a variant's keys
    selection: str = "source_val"
    resources: Resources = Resources()
    keep: tuple[str, ...] = ()
    plugins: tuple[Path, ...] = ()


def load_grid(
    source: str | Path | None = None,
    methods: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    seeds: int | None = None,
    assignments: Sequence[str] | None = None,
    name: str | None = None,
) -> Grid:
    """The grid in a file or of a built-in name, overridden as by the command's flags."""
    grid = Grid() if source is None else _read(_locate(str(source)))
    grid = replace(
        grid,
        name=grid.name if name is None else name,
        methods=tuple(_variant(parse_yaml(text, "-m")) for text in methods or ()) or grid.methods,
        datasets=tuple(datasets or ()) or grid.datasets,
        seeds=grid.seeds if seeds is None else _seeds(seeds),
        flags=_keys(map(_assignment, assignments or ()), "--set"),
    )
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", grid.name):
        raise InputError(
            f"'{grid.name}' cannot name a grid: use up to 100 letters, digits, - and _. "
            "Give a name with --name."
        )
    if not grid.methods or not grid.datasets:
        raise InputError(
            "A grid needs at least one method (-m) and one dataset (-d). "
            "To try dabench out: dabench grid run quickstart"
        )
    return grid


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_file() or path.is_fifo():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no grid file {source}.")
    built_in = {file.stem: file for file in BUILT_IN.glob("*.yaml")}
    return built_in[choose(source, built_in, "grid")]


def _read(path: Path) -> Grid:
    with path.open("rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise InputError(f"{path} is too large for a grid: the limit is {LARGEST_FILE // 1024} KB.")
    given = _mapping(parse_yaml(content, str(path)), str(path))
    keys = {
        choose(key, KEYS, "grid key"): value for key, value in given.items() if value is not None
    }
    return Grid(
        name=_text(keys.get("name", path.stem), "name"),
        methods=tuple(map(_variant, _listed(keys.get("methods")))),
        datasets=_texts(keys.get("datasets"), "A dataset"),
        seeds=_seeds(keys.get("seeds", 1)),
        set=_mapping(keys.get("set"), "set"),
        selection=find_rule(_text(keys.get("selection", "source_val"), "selection")),
        resources=_resources(_mapping(keys.get("resources"), "resources")),
        keep=tuple(map(find_rule, _texts(keys.get("keep"), "A rule to keep"))),
        plugins=tuple(path.parent / name for name in _texts(keys.get("plugins"), "A plugin")),
    )


def _variant(item: Any) -> Variant:
    if not isinstance(item, dict):
        return Variant(_text(item, "A method"))
    if len(item) != 1:
        raise InputError(
            "Write one method an item, with its keys, such as `- dsn: {similarity: mmd}`. "
            f"This item has {len(item)}: {', '.join(map(str, item))}."
        )
    [(method, keys)] = item.items()
    return Variant(str(method), _mapping(keys, f"The variant of {method}"))


def _seeds(value: Any) -> Sequence[int]:
    if not isinstance(value, list):
        count = check(Annotated[int, Field(ge=1)], value, "seeds")
        if count > MOST_TRIALS:
            raise InputError(f"{count:,} seeds are too many: a grid holds {MOST_TRIALS:,} trials.")
        return range(count)
    seeds = [check(Annotated[int, Field(ge=0, lt=2**32)], seed, "A seed") for seed in value]
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError("A list of seeds must name at least one, and each only once.")
    return seeds


def _resources(given: Mapping[str, Any]) -> Resources:
    kinds = {"cpus": Annotated[int, Field(ge=1)], "gpus": Annotated[float, Field(ge=0, le=1)]}
    named = {choose(key, kinds, "resource"): value for key, value in given.items()}
    return Resources(**{key: check(kinds[key], named[key], f"resources.{key}") for key in named})


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as steps=500, not '{text}'.")
    return key, parse_yaml(value, f"--set {key}")


def _mapping(value: Any, where: str) -> dict[str, Any]:
    return {} if value is None else _keys(check(dict, value, where).items(), where)


def _keys(pairs: Iterable[tuple[Any, Any]], where: str) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for typed, value in pairs:
        if (key := normalize(str(typed))) in keys:
            raise InputError(f"{where} has the key '{key}' twice.")
        keys[key] = value
    return keys


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _texts(value: Any, what: str) -> tuple[str, ...]:
    return tuple(_text(item, what) for item in _listed(value))


def _text(value: Any, what: str) -> str:
    return check(str, value if isinstance(value, list | dict) else str(value), what).strip()
