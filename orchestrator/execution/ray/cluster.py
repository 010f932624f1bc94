"""The nodes that one run may use: it waits for them, checks them, and leaves out unfit ones.

It also sets aside single GPUs that are full or faulty.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from dabench.errors import InputError, RunAborted
from dabench.log import log
from dabench.orchestrator.execution.job import Share
from dabench.orchestrator.execution.node_checks import marked
from dabench.orchestrator.execution.ray.gpu_holds import HOLD_MINUTES, Gpu, Hold
from dabench.orchestrator.execution.ray.nodes import Node, inspect_nodes, nodes_with, wait_for_nodes
from dabench.orchestrator.execution.shares import describe_shares, shares_for, smallest_shares
from dabench.orchestrator.grid.definition import Resources
from dabench.orchestrator.workspace.storage import Folder

MOST_UNFIT = 3  # new nodes come from one image, so after this many the next would be unfit too


class Cluster:
    """`show_wait` gets a sentence on what the run waits for, and an empty one when that is over."""

    def __init__(
        self,
        joined: bool,
        workspace: Folder,
        data: Folder,
        paths: Collection[str],
        say: Callable[[str], None],
        show_wait: Callable[[str], None],
    ) -> None:
        self.joined, self._storage = joined, (workspace, data, paths)
        self._say, self.show_wait = say, show_wait
        self._checked: set[str] = set()
        self.unfit: frozenset[str] = frozenset()
        self._holds: list[Hold] = []
        self._reported: set[Gpu] = set()

    def prepare(self, asked: Resources, small: Sequence[bool]) -> list[Share]:
        """Wait for a first node, check those that are up, and return each trial's share.

        Here, before any training, one unfit node is an error.
        """
        if self.joined:
            wait_for_nodes(*smallest_shares(asked), (), self.show_wait)
        nodes = self.nodes_for(Share())
        shares = shares_for(asked, small, [node.size for node in nodes])
        self._say(f"{_describe(nodes)} {describe_shares(shares)}")
        gpus = any(share.gpus for share in shares)
        if self.joined and asked.gpus is None and not gpus:
            self._say("If this cluster can add GPUs, `resources: {gpus: 1}` waits for one.")
        if self.joined or gpus:
            for node, problem in self._problems(nodes, gpus).items():
                raise InputError(node.refusal(problem))
        self._checked = {node.id for node in nodes}
        return shares

    def nodes_for(self, share: Share) -> list[Node]:
        return nodes_with(share, self.unfit)

    def room_for(self, share: Share) -> int:
        """How many such trials the running nodes can train at once."""
        return sum(share.count_in(node.size) for node in self.nodes_for(share))

    def check_new_nodes(self, share: Share) -> None:
        """Finds a node on which workers cannot even start, and so cannot report what is wrong."""
        if new := [node for node in self.nodes_for(share) if node.id not in self._checked]:
            self._checked |= {node.id for node in new}
            for node, problem in self._problems(new, bool(share.gpus)).items():
                self.leave_out(node.id, problem, share)

    def leave_out(self, node_id: str, problem: str, share: Share) -> None:
        """No more trials go to this node. If no other can take them, the run ends."""
        node = next((node for node in self.nodes_for(share) if node.id == node_id), None)
        if not node:
            return
        self.unfit |= {node_id}
        if self.nodes_for(share) or (self.joined and len(self.unfit) < MOST_UNFIT):
            log.warning(f"{node.refusal(problem)} This run leaves it out.")
            if wait_for_nodes(share, share, self.unfit, self.show_wait):
                return
        raise RunAborted(f"{node.refusal(problem)} No other node can take them.")

    def has_gpu_for(self, share: Share, besides: Collection[Gpu] = ()) -> bool:
        held = {hold.gpu for hold in self._holds if self._held(hold.gpu) + share.gpus > 1}
        taken = Counter(gpu.node for gpu in held.union(besides))
        return any(taken[node.id] < node.size.gpus for node in self.nodes_for(share))

    def set_aside(self, gpu: Gpu, problem: str, share: Share) -> None:
        """No trial gets this share of the GPU for a while. If no GPU is left, the run ends."""
        node = next((node for node in self.nodes_for(share) if node.id == gpu.node), None)
        if not node:
            return
        if self._held(gpu) + share.gpus <= 1:
            self._holds.append(Hold(gpu, share.gpus, int(node.size.gpus)))
        if not self.has_gpu_for(share):
            self.leave_out(node.id, f"no GPU is left, and on GPU {gpu.number}, {problem}", share)
        elif gpu not in self._reported:
            self._reported.add(gpu)
            log.warning(
                f"GPU {gpu.number} of node {node.name} is set aside, and is tried again "
                f"every {HOLD_MINUTES} minutes: {problem.rstrip('.')}."
            )

    def release(self, wanted: Callable[[Hold], bool] = lambda hold: False) -> None:
        """Gives GPUs back to the trials, but for the holds that are still wanted."""
        for hold in [hold for hold in self._holds if not wanted(hold)]:
            self._holds.remove(hold)
            hold.release()

    def tick(self) -> None:
        self.release(wanted=lambda hold: hold.lasts())

    def _problems(self, nodes: Sequence[Node], gpus: bool) -> dict[Node, str]:
        """The first of each unfit node. Other versions of libraries are only worth a warning."""
        with marked(*self._storage) as storage:
            examined = inspect_nodes(nodes, storage, gpus)
        problems: dict[Node, str] = {}
        for node, checks in examined.items():
            for check in (check for check in checks if check.problem):
                if check.name == "libraries":
                    log.warning(f"Node {node.name}: {check.problem}")
                else:
                    problems.setdefault(node, check.problem)
        return problems

    def _held(self, gpu: Gpu) -> float:
        return sum(hold.share for hold in self._holds if hold.gpu == gpu)


def _describe(nodes: Iterable[Node]) -> str:
    kinds = Counter(f"{n.size} ({n.gpu_kind})" if n.gpu_kind else str(n.size) for n in nodes)
    groups = (f"{count} node{'s' * (count > 1)} with {kind}" for kind, count in kinds.items())
    return f"Running on {', '.join(groups)}."
