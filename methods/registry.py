"""Methods by name. Every Method subclass in this folder that has a `name` is one."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import get_type_hints

from dabench.methods.base import Method, Settings
from dabench.names import choose

ALIASES = {"erm": "source_only"}


@cache
def list_methods() -> dict[str, type[Method]]:
    methods = {}
    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        for value in vars(importlib.import_module(f"dabench.methods.{found.name}")).values():
            if isinstance(value, type) and issubclass(value, Method) and "name" in vars(value):
                methods[value.name] = value
    return methods


def find_method(typed: str) -> type[Method]:
    name = choose(typed, [*list_methods(), *ALIASES], "method")
    return list_methods()[ALIASES.get(name, name)]


@cache
def settings_class(method: type[Method]) -> type[Settings]:
    return get_type_hints(method)["settings"]
