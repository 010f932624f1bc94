"""Lets a stored dataclass gain fields without renaming or rejecting what is already stored."""

from collections.abc import Hashable, Mapping
from dataclasses import field, fields
from functools import cache
from typing import Any, TypeVar, cast

T = TypeVar("T")


def added_field(before: Any) -> Any:
    """A field added after a release. `before` is the value that behaves as that release did."""
    return field(default=before, metadata={"before": before})


def without_old_values(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, less each added field that holds its `before` value. This is what ids hash."""
    _, old = _declared(kind)
    return {name: value for name, value in values.items() if name not in old or value != old[name]}


def from_stored(kind: type[T], stored: Mapping[str, Any]) -> T:
    """Ignores the names that the class does not know. A missing added field reads as `before`."""
    names, old = _declared(cast(Hashable, kind))
    return kind(**old | {name: stored[name] for name in names if name in stored})


@cache
def _declared(kind: Any) -> tuple[list[str], dict[str, Any]]:
    """The names of a class's fields, and the `before` value of each added one."""
    old = {f.name: f.metadata["before"] for f in fields(kind) if "before" in f.metadata}
    return [f.name for f in fields(kind)], old
