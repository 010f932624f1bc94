"""What the driver sends to a worker."""

from dataclasses import dataclass

from dabench.methods.plugins.source import Plugin
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.selection import RULES
from dabench.orchestrator.trial.sharing import SharedStage


@dataclass(frozen=True)
class Share:
    """The part of one node that a trial holds, or the size of a whole node."""

    cpus: int = 1
    gpus: float = 0.0

    def __str__(self) -> str:
        cpus = f"{self.cpus} CPU{'s' * (self.cpus != 1)}"
        return f"{cpus} and {self.gpus:g} GPU{'s' * (self.gpus > 1)}" if self.gpus else cpus

    def fits(self, node: "Share") -> bool:
        return self.cpus <= node.cpus and self.gpus <= node.gpus

    def count_in(self, node: "Share") -> int:
        by_cpus = node.cpus // self.cpus
        return min(by_cpus, int(node.gpus) * int(1 / self.gpus)) if self.gpus else by_cpus


@dataclass(frozen=True)
class Race:
    """The search samples that share a leaderboard row, task and seed. Weak ones stop early."""

    name: str
    rule: str
    protected: bool  # the default configuration always runs to its end


@dataclass(frozen=True, repr=False)
class Job:
    """A trial, and how to run it. Only `spec` goes into the trial's id."""

    spec: TrialSpec
    workspace: str
    data_dir: str
    share: Share = Share()
    keep: tuple[str, ...] = ()
    plugins: tuple[Plugin, ...] = ()
    checkpoint_every: float | None = None
    copy_data: bool = False  # whether the worker copies its data into the node's own cache
    version: str = ""  # the driver's dabench
    race: Race | None = None
    shared: SharedStage | None = None  # its first steps, if other trials could have the same ones
    stores_shared: bool = False  # whether to store that stage, if this trial has to train it
    keeps_shared: bool = False  # whether that stage stays in the workspace, for later grids
    source: str = ""  # the driver's `source_digest()`, if the worker must have the same one
    libraries: tuple[tuple[str, str], ...] = ()  # the versions that the worker must have
    avoids: frozenset[str] = frozenset()  # the ids of the nodes that it must not run on

    def standing(self, evaluation: Evaluation) -> dict[str, float]:
        """What its race compares: the share of its steps that are done, and its score by then."""
        assert self.race
        score = RULES[self.race.rule].score(evaluation)
        return {"share": evaluation.step / self.spec.loop.steps, "score": score}

    def __repr__(self) -> str:
        return self.spec.id  # Tune names a trial by this
