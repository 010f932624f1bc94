"""A hyperparameter is a dataclass field that says what it means and which values it takes."""

from dataclasses import field
from typing import Any


def hparam(default: Any, meaning: str, **limits: float) -> Any:
    """`limits` are any of gt, ge, lt and le; they are checked when a grid is planned."""
    return field(default=default, metadata={"meaning": meaning, "limits": limits})
