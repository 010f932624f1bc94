"""Reads and checks values as users type them, in a grid file or a flag."""

import reprlib
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from dabench.errors import InputError
from dabench.names import choose, normalize

INVISIBLE = {  # characters that break YAML and cannot be seen in an editor
    "\t": "Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}": "It holds no-break spaces, as copied text may: type plain ones.",
}
NOT_A_NUMBER = "it should be a number"

_adapter = cache(TypeAdapter)


def parse_yaml(content: str | bytes, where: str) -> Any:
    """YAML 1.2, in which `1e-3` is a number and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(content)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        typed = content if isinstance(content, str) else content.decode(errors="replace")
        advice = (advice for character, advice in INVISIBLE.items() if character in typed)
        raise InputError(" ".join([f"{where}{line}: {error.problem}.", *advice])) from error
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{where} is not YAML in UTF-8: {str(error).splitlines()[0]}") from error


def check(kind: Any, value: Any, where: str) -> Any:
    """The value as this type, or an error that says what was expected. `where` may be empty for a
    dataclass, whose field is then named.
    """
    try:
        checked = _adapter(kind).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        where = where or ".".join(part for part in first["loc"] if isinstance(part, str))
        value = first["input"] if is_dataclass(kind) else value
        problem = first["msg"].replace("Input should", "it should").removeprefix("Value error, ")
    else:
        if isinstance(checked, bool) or not isinstance(value, bool):
            return checked
        problem = NOT_A_NUMBER
    raise InputError(f"{where} cannot be {reprlib.repr(value)}: {problem}.")


def mapping(value: Any, where: str) -> dict[str, Any]:
    return {} if value is None else by_key(check(dict, value, where).items(), where)


def section(value: Any, known: Iterable[str], where: str, kind: str = "") -> dict[str, Any]:
    """A mapping with known keys. A key with an empty value counts as not given."""
    kind = f"{kind or where} key"
    named = {choose(key, known, kind): item for key, item in mapping(value, where).items()}
    return {key: item for key, item in named.items() if item is not None}


def by_key(pairs: Iterable[tuple[Any, Any]], where: str) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for typed, value in pairs:
        if (key := normalize(str(typed))) in keys:
            raise InputError(f"{where} has the key '{key}' twice.")
        keys[key] = value
    return keys


def listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def texts(value: Any, what: str) -> tuple[str, ...]:
    return tuple(text(item, what) for item in listed(value))


def text(value: Any, what: str) -> str:
    return check(str, value if isinstance(value, list | dict) else str(value), what).strip()


def known_keys(kind: type) -> BeforeValidator:
    """For a section of the file that is read as this dataclass."""
    names = [field.name for field in fields(kind)]
    return BeforeValidator(lambda value: section(value, names, kind.__name__.lower()))


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(NOT_A_NUMBER)
    return value


NUMBER, LISTED = BeforeValidator(_no_bool), BeforeValidator(listed)
Count = Annotated[int, Field(ge=1), NUMBER]
Text = Annotated[str, BeforeValidator(lambda value: text(value, "A name"))]
Keys = Annotated[Any, AfterValidator(lambda keys, field: mapping(keys, field.field_name))]
