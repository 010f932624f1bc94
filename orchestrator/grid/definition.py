"""A grid as the user defines it: a YAML file or a built-in name, with flags that override it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from dabench.datasets.suite import Protocol
from dabench.errors import InputError
from dabench.names import choose
from dabench.orchestrator.grid.search import Search, read_samples, read_search
from dabench.orchestrator.grid.values import (
    by_key,
    check,
    listed,
    mapping,
    parse_yaml,
    section,
    text,
    texts,
)
from dabench.orchestrator.selection import LEAVE_ONE_OUT, RULES, find_rule

BUILT_IN = Path(__file__).parent / "builtin"
KEYS = (
    *("name", "methods", "datasets", "seeds", "set"),
    *("sweep", "search", "selection", "resources", "keep", "plugins", "baselines"),
)
TASK_KINDS = "closed_set", "open_set"
MOST_TRIALS = 100_000
LARGEST_FILE = 2**18  # bytes
LONGEST_NAME = 100

Item = str | Mapping[str, Any]  # a name, or a name with keys: as YAML text or as a mapping
Dataset = tuple[str, Mapping[str, Any]]  # a suite or task, and its keys


@dataclass(frozen=True)
class Variant:
    """An item of `methods`, as it was typed. `rows.py` checks it, and applies the sweep to it."""

    method: str
    keys: Mapping[str, Any] = field(default_factory=dict)
    datasets: tuple[Dataset, ...] = ()  # the row runs only on these; by default on all
    only: str = ""  # or only on tasks of one of the TASK_KINDS


def suits(only: str, protocol: Protocol) -> bool:
    return only in ("", "open_set" if protocol.open_set else "closed_set")


@dataclass(frozen=True)
class Resources:
    """What one trial reserves. The defaults depend on its backbone."""

    cpus: int | None = None
    gpus: float | None = None


@dataclass(frozen=True)
class Grid:
    name: str = "default"
    methods: tuple[Variant, ...] = ()
    datasets: tuple[str, ...] = ()
    dataset_keys: tuple[Dataset, ...] = ()  # like `set`, but for one suite or task
    seeds: Sequence[int] = (0,)
    set: Mapping[str, Any] = field(default_factory=dict)
    flags: Mapping[str, Any] = field(default_factory=dict)  # from --set; they override all others
    search: Search = field(default_factory=Search)
    selection: str = "source_val"
    resources: Resources = Resources()
    keep: tuple[str, ...] = ()
    plugins: tuple[Path, ...] = ()
    sweep: Mapping[str, Any] = field(default_factory=dict)  # like `set`, with lists of values
    baselines: bool = True  # add a source-only row for each row that has none to match it


def load_grid(
    source: str | Path | None = None,
    methods: Sequence[Item] | None = None,
    datasets: Sequence[Item] | None = None,
    seeds: int | Sequence[int] | None = None,
    assignments: Sequence[str] | Mapping[str, Any] | None = None,
    name: str | None = None,
    samples: int | None = None,
    selection: str | None = None,
    plugins: Sequence[str | Path] | None = None,
    baselines: bool | None = None,
) -> Grid:
    """The grid in a file or of a built-in name, overridden as by the command's flags."""
    grid = Grid() if source is None else _read(_locate(str(source)))
    named = [_dataset(_parsed(item, "-d")) for item in datasets or ()]
    grid = replace(
        grid,
        name=grid.name if name is None else name,
        methods=tuple(_variant(_parsed(item, "-m")) for item in methods or ()) or grid.methods,
        datasets=tuple(dataset for dataset, _ in named) or grid.datasets,
        dataset_keys=_overlaid(grid.dataset_keys, named),
        seeds=grid.seeds if seeds is None else _seeds(seeds),
        flags=read_flags(assignments),
        selection=grid.selection if selection is None else find_rule(selection),
        plugins=(*grid.plugins, *map(Path, plugins or ())),
        baselines=grid.baselines if baselines is None else baselines,
    )
    if samples is not None:
        grid = replace(grid, search=replace(grid.search, samples=read_samples(samples)))
    elif grid.search.samples == 1 and grid.search != Search():
        raise InputError("A search needs `samples`, at least 2: the first is the default.")
    # Keep the weights that the grid's rule chooses. LEAVE_ONE_OUT would need those of every step.
    if grid.selection not in (*grid.keep, LEAVE_ONE_OUT):
        grid = replace(grid, keep=(*grid.keep, grid.selection))
    _check(grid)
    return grid


def _overlaid(under: Sequence[Dataset], over: Sequence[Dataset]) -> tuple[Dataset, ...]:
    """The file's keys for each dataset, overridden by those that -d gives for it."""
    listed_keys, named = dict(under), dict(over)
    kept = [(name, keys) for name, keys in under if not named.get(name)]
    return (*kept, *((name, {**listed_keys.get(name, {}), **keys}) for name, keys in over if keys))


def read_flags(assignments: Sequence[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(assignments, Mapping):
        return by_key(assignments.items(), "set")
    return by_key(map(_assignment, assignments or ()), "--set")


def _check(grid: Grid) -> None:
    if not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{LONGEST_NAME}}}", grid.name):
        raise InputError(
            f"'{grid.name}' cannot name a grid: use up to {LONGEST_NAME} letters, digits, - and _. "
            "Give a name with --name."
        )
    if not grid.methods or not grid.datasets:
        raise InputError(
            "A grid needs at least one method (-m) and one dataset (-d). "
            "To try dabench out: dabench grid run quickstart"
        )
    if grid.search.early_stopping and RULES[grid.selection].reads_target_labels:
        raise InputError(
            f"early_stopping cannot follow {grid.selection}: "
            "target labels would decide which trials train."
        )
    if grid.search.early_stopping and grid.selection == LEAVE_ONE_OUT:
        raise InputError(
            f"early_stopping cannot follow {LEAVE_ONE_OUT}, whose score comes from other trials."
        )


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
    keys = section(parse_yaml(content, str(path)), KEYS, str(path), "grid")
    datasets = list(map(_dataset, listed(keys.get("datasets"))))
    plugins = texts(keys.get("plugins"), "A plugin")
    return Grid(
        name=text(keys.get("name", path.stem), "name"),
        methods=tuple(map(_variant, listed(keys.get("methods")))),
        datasets=tuple(name for name, _ in datasets),
        dataset_keys=tuple((name, own) for name, own in datasets if own),
        seeds=_seeds(keys.get("seeds", 1)),
        set=mapping(keys.get("set"), "set"),
        sweep=mapping(keys.get("sweep"), "sweep"),
        search=read_search(keys.get("search")),
        selection=find_rule(text(keys.get("selection", "source_val"), "selection")),
        resources=_resources(keys.get("resources")),
        keep=tuple(map(find_rule, texts(keys.get("keep"), "A rule to keep"))),
        plugins=tuple(path.parent / Path(name).expanduser() for name in plugins),
        baselines=check(bool, keys.get("baselines", True), "baselines"),
    )


def _parsed(item: Item, flag: str) -> Any:
    return parse_yaml(item, flag) if isinstance(item, str) else item


def _variant(item: Any) -> Variant:
    method, keys = _named(item, "method", "dsn: {similarity: mmd}")
    limited = "datasets" in keys
    datasets = tuple(map(_dataset, listed(keys.pop("datasets", None))))
    if limited and not datasets:
        raise InputError(f"The `datasets` of {method} must name at least one.")
    kind = f"value of {method}'s `only`"
    only = choose(text(keys.pop("only"), kind), TASK_KINDS, kind) if "only" in keys else ""
    return Variant(method, keys, datasets, only)


def _dataset(item: Any) -> tuple[str, dict[str, Any]]:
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


def _seeds(value: Any) -> Sequence[int]:
    if not isinstance(value, list | tuple | range):
        count = check(Annotated[int, Field(ge=1)], value, "seeds")
        if count > MOST_TRIALS:
            raise InputError(f"{count:,} seeds are too many: a grid holds {MOST_TRIALS:,} trials.")
        return range(count)
    kind = Annotated[int, Field(ge=0, lt=2**32)]
    seeds = [check(kind, seed, "A seed") for seed in value]
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError("A list of seeds must name at least one, and each only once.")
    return seeds


def _resources(value: Any) -> Resources:
    kinds = {"cpus": Annotated[int, Field(ge=1)], "gpus": Annotated[float, Field(ge=0, le=1)]}
    given = section(value, kinds, "resources")
    return Resources(**{key: check(kinds[key], given[key], f"resources.{key}") for key in given})


def _assignment(typed: str) -> tuple[str, Any]:
    key, equals, value = typed.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as steps=500, not '{typed}'.")
    return key, parse_yaml(value, f"--set {key}")
