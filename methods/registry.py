"""Methods by name: every Method subclass with a `name`, in a family's folder or a plugin."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TypeVar, cast, get_type_hints

from dabench.errors import InputError
from dabench.methods.base import Method, Settings
from dabench.methods.plugins.backbones import backbones_of
from dabench.methods.plugins.loader import run_plugin
from dabench.methods.plugins.source import Plugin
from dabench.methods.timeline import is_built_in
from dabench.names import choose, normalize

ALIASES = {"erm": "source_only"}
FAMILIES = (
    "baselines",
    "adaptation",
    "source_free",
    "test_time",
    "generalization",
    "open_set",
    "vision_language",
)
T = TypeVar("T")


def list_methods(plugins: Iterable[Plugin] = ()) -> dict[str, type[Method]]:
    """A plugin's method replaces a built-in one of the same name, which may be the newer one."""
    own: dict[str, type[Method]] = {}
    for plugin in dict.fromkeys(plugins):
        if taken := methods_of(plugin).keys() & own.keys():
            raise InputError(f"{plugin.filename}: a method named '{min(taken)}' exists already.")
        own |= methods_of(plugin)
    replaced = set(map(normalize, own))
    return {name: kind for name, kind in _built_in().items() if name not in replaced} | own


def replacement_notes(plugins: Iterable[Plugin]) -> list[str]:
    return [
        f"{name} is the method in {plugin.filename}, not the built-in one of that name."
        for plugin in plugins
        for name in methods_of(plugin)
        if normalize(name) in (*_built_in(), *ALIASES)
    ]


def find_method(typed: str, plugins: Iterable[Plugin] = ()) -> type[Method]:
    return method_named(typed, list_methods(plugins))


def method_named(typed: str, known: Mapping[str, type[Method]]) -> type[Method]:
    name = choose(typed, [*ALIASES, *known], "method")
    return known[name] if name in known else method_named(ALIASES[name], known)


def family_of(method: type[Method]) -> str:
    return method.__module__.split(".")[2] if is_built_in(method) else "plugin"


@cache
def methods_of(plugin: Plugin) -> dict[str, type[Method]]:
    main = run_plugin(plugin)
    own_modules = main.__name__.partition(".")[0]
    methods = _defined_in(main) or _defined_in(main, own_modules)
    if not (methods or backbones_of(plugin)):
        raise InputError(
            f"{plugin.filename} defines no Method subclass with a `name`, nor a Network."
        )
    return methods


def cached_by_method(function: Callable[[type[Method]], T]) -> Callable[[type[Method]], T]:
    """`functools.cache`, but it keeps the signature: mypy would take a class for unhashable."""
    return cast(Callable[[type[Method]], T], cache(function))


@cached_by_method
def settings_class(method: type[Method]) -> type[Settings]:
    return get_type_hints(method)["settings"]


@cache
def _built_in() -> dict[str, type[Method]]:
    methods: dict[str, type[Method]] = {}
    for family in FAMILIES:
        for found in pkgutil.iter_modules([str(Path(__file__).parent / family)]):
            module = importlib.import_module(f"dabench.methods.{family}.{found.name}")
            methods |= _defined_in(module)
    return methods


def _defined_in(module: ModuleType, package: str = "") -> dict[str, type[Method]]:
    """With `package`, also those that the module imports from there."""
    classes = (value for value in vars(module).values() if isinstance(value, type))
    return {
        kind.name: kind
        for kind in classes
        if issubclass(kind, Method) and "name" in vars(kind)
        if kind.__module__ == module.__name__ or kind.__module__.partition(".")[0] == package
    }
