"""What the doctor reports."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dabench.errors import InputError
from dabench.orchestrator.checks.against_cpu import CpuComparison
from dabench.orchestrator.execution.faults import UnfitWorker, describe


@dataclass(frozen=True)
class Check:
    name: str
    found: str = ""
    problem: str = ""  # the fault and its remedy; empty if the check passed


@dataclass
class Machine:
    """A node, or the machine that runs the command."""

    name: str
    checks: list[Check] = field(default_factory=list)
    devices: dict[str, int] = field(default_factory=dict)  # the first working GPU of each kind
    comparisons: list[CpuComparison] = field(default_factory=list)

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.problem]


def run_check(name: str, look: Callable[[], str | None], remedy: str = "") -> Check:
    """`look` returns what it found, or raises. dabench's own errors already hold a remedy."""
    try:
        return Check(name, look() or "")
    except (InputError, UnfitWorker) as error:
        return Check(name, problem=str(error).rstrip("."))
    except Exception as error:  # one fault must not hide the others
        return Check(name, problem=f"{describe(error).rstrip('.')}. {remedy}".rstrip(". "))
