"""The keys that a method takes, and the checks on what users give for them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, get_type_hints

from pydantic import Field

from dabench.datasets.loading.augment import AUGMENTATIONS
from dabench.errors import InputError
from dabench.fields import without_old_values
from dabench.hparams import LogUniform, OneOf, Role, Space, Uniform
from dabench.methods import Method, Settings
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.prompts import SEPARATOR, templates_in
from dabench.methods.registry import cached_by_method, method_named, settings_class
from dabench.names import choose
from dabench.orchestrator.grid.values import check, texts
from dabench.orchestrator.records.hparams import ROLES, Hparams, LoopSettings
from dabench.setting import Setting

Known = Mapping[str, type[Method]]
Checker = Callable[[type[Method], str, Any], Any]


@dataclass(frozen=True)
class Key:
    kind: Any
    default: Any
    meaning: str
    search: Space | None
    role: Role


@cached_by_method
def keys_of(method: type[Method]) -> dict[str, Key]:
    refuse_clashing_keys(method)
    keys = {}
    for settings in (LoopSettings, settings_class(method)):
        if any(isinstance(value, dataclasses.Field) for value in vars(settings).values()):
            raise InputError(f"{settings.__name__} needs @dataclass(frozen=True) above it.")
        hints = get_type_hints(settings)
        for field in fields(settings):
            limits: dict[str, Any] = dict(field.metadata.get("limits", {}))
            if hints[field.name] is float:
                limits["allow_inf_nan"] = False
            keys[field.name] = Key(
                Annotated[hints[field.name], Field(**limits)],
                field.default,
                field.metadata.get("meaning", ""),
                field.metadata.get("search"),
                ROLES.get(field.name, field.metadata.get("role", Role.NONE)),
            )
    return keys


def refuse_clashing_keys(method: type[Method]) -> None:
    """A key that dabench added after a release may be older in a plugin, with another meaning."""
    common = (*fields(LoopSettings), *fields(Settings))
    own = {key.name for key in fields(settings_class(method)) if "before" not in key.metadata}
    for key in (key.name for key in common if "before" in key.metadata and key.name in own):
        raise InputError(
            f"{method.name} declares the key {key}, which every method has. Rename yours. "
            "To give dabench's key another default, return it from `needs`."
        )


def stored_keys(method: type[Method], values: Mapping[str, Any]) -> Hparams:
    """The keys that a trial stores. An added key is left out while it has its `before` value."""
    kept = without_old_values(LoopSettings, values)
    if not kept.get("text_head"):  # nothing reads the prompt
        kept.pop("prompt", None)
    return Hparams(without_old_values(settings_class(method), kept))


def checked_value(method: type[Method], name: str, value: Any) -> Any:
    """The value in one standard form, so that `lr: 1` and `lr: 1.0` are the same trial."""
    if name == "prompt" and isinstance(value, str | list):
        templates = (part for each in texts(value, name) for part in templates_in(each))
        value = SEPARATOR.join(templates)
    if isinstance(value, list) and not isinstance(keys_of(method)[name].default, list | tuple):
        raise InputError(
            f"{method.name}'s {name} cannot be a list. To try several values, "
            "put them in `sweep` or `search.space`."
        )
    value = check(keys_of(method)[name].kind, value, f"{method.name}'s {name}")
    if name == "backbone":
        return find_backbone(value).name
    if name == "setting":
        return choose(value, map(str, Setting), "setting")
    if name == "augment":
        return choose(value, AUGMENTATIONS, "augmentation")
    if name == "weights" and value.lower() in ("none", "default"):
        return value.lower()
    return value + 0.0 if isinstance(value, float) else value  # −0.0 is 0.0


def checked_space(method: type[Method], name: str, space: Space) -> Space:
    """Checks every value that the space could give, not only those that happen to be drawn."""
    if Role.UNSEARCHED in keys_of(method)[name].role:
        raise InputError(
            f"{name} cannot be searched: the samples of a row share their budget, network and "
            "data. Give each value a variant of its own, or put the key in `sweep`."
        )
    if isinstance(space, OneOf):
        return OneOf(tuple(checked_value(method, name, value) for value in space.values))
    if isinstance(space, Uniform | LogUniform):
        if isinstance(keys_of(method)[name].default, bool | str):
            raise InputError(f"{method.name}'s {name} is not a number: search it with a list.")
        for end in space.low, space.high:
            checked_value(method, name, end)
    return space


def checked_keys(
    method: type[Method], given: Mapping[str, Any], checker: Checker = checked_value
) -> dict[str, Any]:
    named = {choose(key, keys_of(method), f"{method.name} key"): given[key] for key in given}
    return {name: checker(method, name, value) for name, value in named.items()}


def by_method(
    given: Mapping[str, Any],
    methods: Iterable[type[Method]],
    known: Known,
    checker: Checker = checked_value,
) -> dict[type[Method], dict[str, Any]]:
    """Each method's keys. `lr` is for every method that has it; `dann.lr` overrides it for one."""
    reached: dict[type[Method], dict[str, Any]] = {method: {} for method in methods}
    for key in sorted(given, key=lambda key: "." in key):
        owner, _, name = key.rpartition(".")
        if owner:
            # The file may have keys for a method that -m leaves out. They are checked, and unused.
            targets = [method_named(owner, known)]
        else:
            name = choose(name, {name for method in reached for name in keys_of(method)}, "key")
            targets = [method for method in reached if name in keys_of(method)]
        for method in targets:
            reached.get(method, {}).update(checked_keys(method, {name: given[key]}, checker))
    return reached
