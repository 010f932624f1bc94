"""Every hyperparameter of one row on one task.

Precedence: declared defaults < the task's recipe < the method's defaults for the task < the grid's
`set` < the variant's own keys < flags.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cache
from typing import Annotated, Any, get_type_hints

from pydantic import Field

from dabench.datasets.augment import AUGMENTATIONS
from dabench.datasets.suite import Suite, Task
from dabench.errors import InputError
from dabench.methods import Method
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.registry import ALIASES, settings_class
from dabench.names import choose
from dabench.orchestrator.grid.definition import Grid, Variant
from dabench.orchestrator.grid.values import check
from dabench.orchestrator.trial.spec import LoopSettings, pick

EVALUATIONS = 10  # a trial, unless `eval_every` is given


@dataclass(frozen=True)
class Key:
    kind: Any
    default: Any
    meaning: str


@dataclass(frozen=True)
class Row:
    """A method with everything that the user set for it."""

    method: type[Method]
    variant: str  # its own keys, as the leaderboard shows them
    overrides: Mapping[str, Any]


@cache
def keys_of(method: type[Method]) -> dict[str, Key]:
    keys = {}
    for settings in (LoopSettings, settings_class(method)):
        hints = get_type_hints(settings)
        for field in fields(settings):
            finite = {"allow_inf_nan": False} if hints[field.name] is float else {}
            limits = Field(**field.metadata.get("limits", {}), **finite)  # type: ignore[call-overload]
            kind = Annotated[hints[field.name], limits]  # type: ignore[valid-type]
            keys[field.name] = Key(kind, field.default, field.metadata.get("meaning", ""))
    return keys


def resolve_rows(grid: Grid, known: Mapping[str, type[Method]]) -> list[Row]:
    """The grid's rows, each once, with every key and value checked."""
    methods = [_method(variant.method, known) for variant in grid.methods]
    shared, flags = (_by_method(keys, methods, known) for keys in (grid.set, grid.flags))
    rows = (
        _row(method, variant, shared[method], flags[method])
        for method, variant in zip(methods, grid.methods, strict=True)
    )
    return list({(row.method, row.variant): row for row in rows}.values())


def resolve_hparams(row: Row, suite: Suite, task: Task) -> dict[str, Any]:
    method, recipe = row.method, suite.recipe_for(task)
    keys = keys_of(method)
    hparams = {name: key.default for name, key in keys.items()} | asdict(recipe)
    hparams |= method.defaults(task.suite, task.name, recipe.backbone) | dict(row.overrides)
    # One spelling for one value, so that `lr: 1` and `lr: 1.0` are the same trial.
    hparams = {name: _value(method, name, value) for name, value in hparams.items()}
    hparams["protocol"] = choose(hparams["protocol"], suite.protocols, f"{suite.name} protocol")
    steps = hparams["steps"]
    hparams["eval_every"] = min(hparams["eval_every"] or -(-steps // EVALUATIONS), steps)
    if not method.source_validates:  # its validation score stands still while it adapts
        hparams["patience"] = 0

    backbone = find_backbone(hparams["backbone"])
    if hparams["weights"] == "default" and backbone.small:
        hparams["weights"] = "none"
    objection = method.objection(pick(settings_class(method), hparams))
    if hparams["image_size"] < backbone.smallest_image:
        objection = f"{backbone.name} needs an image_size of at least {backbone.smallest_image}"
    if objection:
        raise InputError(f"{method.name} cannot run on {task}: {objection}.")
    return hparams


def _row(
    method: type[Method], variant: Variant, shared: dict[str, Any], flags: dict[str, Any]
) -> Row:
    own = _checked(method, variant.keys)
    overrides = shared | own | flags
    label = ", ".join(f"{name}={overrides[name]}" for name in sorted(own))
    return Row(method, label, overrides)


def _by_method(
    given: Mapping[str, Any], methods: Iterable[type[Method]], known: Mapping[str, type[Method]]
) -> dict[type[Method], dict[str, Any]]:
    """`lr` reaches every method that has it, and `dann.lr` one method, over `lr`."""
    reached: dict[type[Method], dict[str, Any]] = {method: {} for method in methods}
    for key in sorted(given, key=lambda key: "." in key):
        owner, _, name = key.rpartition(".")
        if owner:
            # A method that -m leaves out may keep its keys in the file.
            targets = [_method(owner, known)]
        else:
            name = choose(name, {name for method in reached for name in keys_of(method)}, "key")
            targets = [method for method in reached if name in keys_of(method)]
        for method in targets:
            reached.get(method, {}).update(_checked(method, {name: given[key]}))
    return reached


def _checked(method: type[Method], given: Mapping[str, Any]) -> dict[str, Any]:
    named = {choose(key, keys_of(method), f"{method.name} key"): given[key] for key in given}
    return {name: _value(method, name, value) for name, value in named.items()}


def _value(method: type[Method], name: str, value: Any) -> Any:
    value = check(keys_of(method)[name].kind, value, f"{method.name}'s {name}")
    if name == "backbone":
        return find_backbone(value).name
    if name == "augment":
        return choose(value, AUGMENTATIONS, "augmentation")
    if name == "weights" and value.lower() in ("none", "default"):
        return value.lower()
    return value


def _method(typed: str, known: Mapping[str, type[Method]]) -> type[Method]:
    name = choose(typed, [*known, *ALIASES], "method")
    return known[ALIASES.get(name, name)]
