"""Methods by name: every Method subclass with a `name`, in this folder or in a plugin."""

import hashlib
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TypeVar, cast, get_type_hints

from dabench.errors import InputError
from dabench.methods.base import Method, Settings
from dabench.names import choose

ALIASES = {"erm": "source_only"}
ENTRY_POINTS = "dabench.methods"
T = TypeVar("T")


@dataclass(frozen=True)
class Plugin:
    """A user's method file. It travels as its content, so workers need no copy of it."""

    filename: str
    source: bytes
    package: str = ""  # that its relative imports start from, if it is installed

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def methods(self) -> dict[str, type[Method]]:
        return _load(self)


def installed_plugins() -> tuple[Plugin, ...]:
    """The modules that installed packages name in the entry-point group `dabench.methods`."""
    modules = sorted({point.module for point in entry_points(group=ENTRY_POINTS)})
    return tuple(map(_read_module, modules))


def list_methods(plugins: Iterable[Plugin] = ()) -> dict[str, type[Method]]:
    methods = dict(_built_in())
    for plugin in dict.fromkeys(plugins):
        if taken := plugin.methods().keys() & {*methods, *ALIASES}:
            raise InputError(f"{plugin.filename}: a method named '{min(taken)}' exists already.")
        methods |= plugin.methods()
    return methods


def find_method(typed: str, plugins: Iterable[Plugin] = ()) -> type[Method]:
    methods = list_methods(plugins)
    name = choose(typed, [*methods, *ALIASES], "method")
    return methods[ALIASES.get(name, name)]


def once_a_method(function: Callable[[type[Method]], T]) -> Callable[[type[Method]], T]:
    """`cache` that keeps the signature, without which mypy takes a class for unhashable."""
    return cast(Callable[[type[Method]], T], cache(function))


@once_a_method
def settings_class(method: type[Method]) -> type[Settings]:
    return get_type_hints(method)["settings"]


@cache
def _built_in() -> dict[str, type[Method]]:
    methods: dict[str, type[Method]] = {}
    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        methods |= _defined_in(importlib.import_module(f"dabench.methods.{found.name}"))
    return methods


def _read_module(name: str) -> Plugin:
    try:
        found = find_spec(name)
    except Exception as error:  # finding a module runs its package
        raise InputError(f"The method entry point {name} cannot be imported: {error}") from error
    if not (found and found.origin and found.origin.endswith(".py")):
        raise InputError(f"The method entry point {name} names no Python source file.")
    package = found.parent or ""
    return Plugin(f"{name}.py", Path(found.origin).read_bytes(), package)


@cache
def _load(plugin: Plugin) -> dict[str, type[Method]]:
    module = ModuleType(f"dabench_plugin_{plugin.sha256[:16]}")
    module.__package__ = plugin.package
    sys.modules[module.__name__] = module  # dataclasses and type hints look their module up
    try:
        exec(compile(plugin.source, plugin.filename, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{plugin.filename} raised {type(error).__name__}: {error}") from error
    if not (methods := _defined_in(module)):
        raise InputError(f"{plugin.filename} defines no Method subclass with a `name`.")
    return methods


def _defined_in(module: ModuleType) -> dict[str, type[Method]]:
    classes = (value for value in vars(module).values() if isinstance(value, type))
    return {
        kind.name: kind
        for kind in classes
        if issubclass(kind, Method) and kind.__module__ == module.__name__ and "name" in vars(kind)
    }
