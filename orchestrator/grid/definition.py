"""A grid as the user defines it: a YAML file or a built-in name, with flags that override it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator

from dabench.errors import InputError
from dabench.names import choose
from dabench.orchestrator.grid.items import Dataset, Item, Variant, read_dataset, read_variant
from dabench.orchestrator.grid.search import Search
from dabench.orchestrator.grid.values import (
    LISTED,
    NUMBER,
    Count,
    Keys,
    Text,
    by_key,
    check,
    known_keys,
    listed,
    parse_yaml,
    section,
)
from dabench.orchestrator.selection import AGREEMENT, LEAVE_ONE_OUT, RULES, find_rule

BUILT_IN = Path(__file__).parent / "builtin"
MOST_TRIALS = 100_000
LARGEST_FILE = 2**18  # bytes
LONGEST_NAME = 100

Rule = Annotated[Text, AfterValidator(find_rule)]
Method = Annotated[Any, PlainValidator(read_variant), PlainSerializer(Variant.as_item)]


def _seeds(value: Any) -> Sequence[int]:
    if not isinstance(value, list | tuple | range):
        count = check(Count, value, "seeds")
        if count > MOST_TRIALS:
            raise InputError(f"{count:,} seeds are too many: a grid holds {MOST_TRIALS:,} trials.")
        return range(count)
    kind = Annotated[int, Field(ge=0, lt=2**32)]
    seeds = [check(kind, seed, "A seed") for seed in value]
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError("A list of seeds must name at least one, and each only once.")
    return seeds


@dataclass(frozen=True)
class Resources:
    """What one trial reserves. The defaults depend on its backbone."""

    cpus: Count | None = None
    gpus: Annotated[float, NUMBER, Field(ge=0, le=1)] | None = None


@dataclass(frozen=True)
class Grid:
    """Each field but the last three is a key of the file, which pydantic reads and writes."""

    name: Text = "default"
    methods: Annotated[tuple[Method, ...], LISTED] = ()
    datasets: tuple[str, ...] = ()
    seeds: Annotated[Any, PlainValidator(_seeds), PlainSerializer(list)] = (0,)
    set: Keys = field(default_factory=dict)
    sweep: Keys = field(default_factory=dict)  # like `set`, with lists of values
    search: Annotated[Search, known_keys(Search)] = field(default_factory=Search)
    selection: Rule = "source_val"
    resources: Annotated[Resources, known_keys(Resources)] = Resources()
    keep: Annotated[tuple[Rule, ...], LISTED] = ()
    plugins: Annotated[tuple[Path, ...], LISTED] = ()
    baselines: bool = True  # add a source-only row for each row that has none to match it
    skip_refused: bool = False  # leave a row out of the tasks that it cannot run on
    dataset_keys: tuple[Dataset, ...] = ()  # like `set`, but for one suite or task
    flags: Keys = field(default_factory=dict)  # from --set; they override all others
    labels: Path | None = None  # from --labels


FILE_KEYS = [key.name for key in fields(Grid)][:-3]


def load_grid(
    source: str | Path | Mapping[str, Any] | None = None,
    methods: Sequence[Item] | None = None,
    datasets: Sequence[Item] | None = None,
    seeds: int | Sequence[int] | None = None,
    assignments: Sequence[str] | Mapping[str, Any] | None = None,
    name: str | None = None,
    samples: int | None = None,
    selection: str | None = None,
    plugins: Sequence[str | Path] | None = None,
    baselines: bool | None = None,
    labels: str | Path | None = None,
) -> Grid:
    """The grid of a file, a built-in name or a file's keys, overridden as by the flags."""
    if isinstance(source, str | Path):
        grid = _read(_locate(str(source)))
    else:
        grid = _of_keys(dict(source or {}), "The grid", Path(Grid.name))
    named = [read_dataset(_parsed(item, "-d")) for item in datasets or ()]
    grid = replace(
        grid,
        name=grid.name if name is None else name,
        methods=tuple(read_variant(_parsed(item, "-m")) for item in methods or ()) or grid.methods,
        datasets=tuple(dataset for dataset, _ in named) or grid.datasets,
        dataset_keys=_overlaid(grid.dataset_keys, named),
        seeds=grid.seeds if seeds is None else _seeds(seeds),
        flags=read_flags(assignments),
        selection=grid.selection if selection is None else find_rule(selection),
        plugins=(*grid.plugins, *map(Path, plugins or ())),
        baselines=grid.baselines if baselines is None else baselines,
        labels=Path(labels).expanduser() if labels else None,
    )
    if samples is not None:
        grid = replace(grid, search=replace(grid.search, samples=check(Count, samples, "samples")))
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
    if grid.search.early_stopping and grid.selection in (LEAVE_ONE_OUT, AGREEMENT):
        raise InputError(
            f"early_stopping cannot follow {grid.selection}, whose score comes from other trials."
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
    return _of_keys(parse_yaml(content, str(path)), str(path), path)


def _of_keys(given: Any, where: str, path: Path) -> Grid:
    """`path` gives the default name, and the folder that plugins are relative to."""
    keys = section(given, FILE_KEYS, where, "grid")
    datasets = list(map(read_dataset, listed(keys.pop("datasets", None))))
    grid = check(Grid, {"name": path.stem} | keys, "")
    return replace(
        grid,
        datasets=tuple(name for name, _ in datasets),
        dataset_keys=tuple((name, own) for name, own in datasets if own),
        plugins=tuple(path.parent / file.expanduser() for file in grid.plugins),
    )


def _parsed(item: Item, flag: str) -> Any:
    return parse_yaml(item, flag) if isinstance(item, str) else item


def _assignment(typed: str) -> tuple[str, Any]:
    key, equals, value = typed.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as steps=500, not '{typed}'.")
    return key, parse_yaml(value, f"--set {key}")
