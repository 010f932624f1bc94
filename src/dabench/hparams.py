"""A hyperparameter is a dataclass field that says what it means and which values it takes."""

from dataclasses import MISSING, dataclass, field
from enum import Flag, auto
from random import Random
from typing import Any, Protocol


class Role(Flag):
    """What plans and tables make of a key.

    With no role, a key may be searched. If every method has it, a row's baseline shares it too,
    and it is part of the source stage.
    """

    NONE = 0
    RIVALS = auto()  # rows that differ in it are not rivals, and neither is the other's baseline
    GAIN = auto()  # no gain is measured over a baseline that differs in it
    UNSHARED = auto()  # a baseline need not share it
    AVERAGING = auto()  # part of a method of its own: tables name it, and no baseline takes it
    BUDGET = auto()  # tables say where a row has more or less of it than its best rival
    UNSEARCHED = auto()  # all samples and seeds of a row have one value
    COST = auto()  # it changes the memory or the time that an image takes
    BEYOND_SOURCE_STAGE = auto()  # plain training on the sources does not read it
    SCORING = auto()  # no training reads it


class Space(Protocol):
    """Where a search draws a hyperparameter from. `default` is its value in sample 0."""

    def draw(self, random: Random, default: Any) -> Any: ...


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    def draw(self, random: Random, default: Any) -> float:
        return min(max(_rounded(random.uniform(self.low, self.high)), self.low), self.high)


@dataclass(frozen=True)
class LogUniform:
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}, log scale"

    def draw(self, random: Random, default: Any) -> float:
        value = _rounded(self.low * (self.high / self.low) ** random.random())
        return min(max(value, self.low), self.high)


@dataclass(frozen=True)
class Around:
    """Within this factor of the task's default, for a value whose scale depends on the task."""

    factor: float

    def __str__(self) -> str:
        return f"within a factor of {self.factor:g}"

    def draw(self, random: Random, default: float) -> float:
        return _rounded(default * self.factor ** random.uniform(-1, 1))


@dataclass(frozen=True)
class OneOf:
    values: tuple[Any, ...]

    def __str__(self) -> str:
        return " or ".join(map(str, self.values))

    def draw(self, random: Random, default: Any) -> Any:
        return self.values[int(random.random() * len(self.values))]


def hparam(
    default: Any,
    meaning: str,
    search: Space | None = None,
    before: Any = MISSING,
    role: Role = Role.NONE,
    **limits: float,
) -> Any:
    """`limits` are any of gt, ge, lt and le; they are checked when a grid is planned.

    A key that is added after a release gives `before`, the value that behaves as that release did.
    While the key has that value it stays out of a trial's id, so stored trials keep their ids.
    """
    metadata = {"meaning": meaning, "search": search, "role": role, "limits": limits}
    added = {} if before is MISSING else {"before": before}
    return field(default=default, metadata=metadata | added)


def _rounded(value: float) -> float:
    """The last bits of a power differ between platforms, and would change a trial's id."""
    return float(f"{value:.4g}")
