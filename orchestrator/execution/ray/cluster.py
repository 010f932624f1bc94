"""The nodes that one run may use: it waits for them, checks them, and leaves out unfit ones.

It also sets aside single GPUs that are full or faulty.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from ray.exceptions import RayError
from ray.util import placement_group, remove_placement_group

from dabench.errors import RunAborted
from dabench.orchestrator.execution.job import Share
from dabench.orchestrator.execution.ray.autoscaler import read_scaling
from dabench.orchestrator.execution.ray.gpu_holds import HOLD_MINUTES, Gpu, Hold
from dabench.orchestrator.execution.ray.nodes import (
    Node,
    check_nodes,
    inspect_nodes,
    live_nodes,
    placement,
)
from dabench.orchestrator.execution.shares import describe_shares, shares_for, smallest_shares
from dabench.orchestrator.grid.definition import Resources
from dabench.orchestrator.workspace.storage import Folder

ANSWER_SECONDS = 60  # an autoscaler that has begun no launch by then is not going to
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
        self._say, self._show_wait = say, show_wait
        self._checked: set[str] = set()
        self.unfit: frozenset[str] = frozenset()
        self._holds: list[Hold] = []
        self._reported: set[Gpu] = set()

    def prepare(self, asked: Resources, small: Sequence[bool]) -> list[Share]:
        """Wait for a first node, check those that are up, and return each trial's share.

        Here, before any training, one unfit node is an error.
        """
        for share in smallest_shares(asked):
            if self.wait_for_node(share):
                break
        nodes = live_nodes()
        shares = shares_for(asked, small, [node.size for node in nodes])
        self._say(f"{_describe(nodes)} {describe_shares(shares)}")
        self._checked = {node.id for node in nodes}
        gpus = any(share.gpus for share in shares)
        if self.joined or gpus:
            for warning in check_nodes(*self._storage, gpus):
                self._say(f"Warning: {warning}")
        return shares

    @property
    def grows(self) -> bool:
        return self.joined and read_scaling() is not None

    def nodes_for(self, share: Share) -> list[Node]:
        return [n for n in live_nodes() if share.fits(n.size) and n.id not in self.unfit]

    def room_for(self, share: Share) -> int:
        """How many such trials the running nodes can train at once."""
        return sum(share.count_in(node.size) for node in self.nodes_for(share))

    def wait_for_node(self, share: Share) -> bool:
        """Returns once a node that is large enough is up, or False once none can be expected.

        Ray does not publish the node types that its autoscaler may add. So this asks for the
        share, and watches what the autoscaler does about it.
        """
        if self.nodes_for(share):
            return True
        if not self.grows:
            return False
        request = placement_group(**placement(share, self.unfit))
        deadline = time.monotonic() + ANSWER_SECONDS
        try:
            while (scaling := read_scaling()) and not self.nodes_for(share):
                if not scaling.starting and request.id.hex() in scaling.refused:
                    break
                if scaling.starting or scaling.failure:
                    deadline = time.monotonic() + ANSWER_SECONDS
                    self.show_wait(share)
                elif time.monotonic() > deadline:
                    break
                time.sleep(0.5)
        finally:
            remove_placement_group(request)
            self.show_wait(None)
        return bool(self.nodes_for(share))

    def show_wait(self, share: Share | None) -> None:
        if share is None:
            self._show_wait("")
            return
        with suppress(RayError):  # a head that is too busy to answer must not end the run
            scaling = read_scaling() if self.joined else None
            self._show_wait(f"Waiting for a node with {share} free. {scaling or ''}".strip())

    def check_new_nodes(self, share: Share) -> None:
        """Finds a node on which workers cannot even start, and so cannot report what is wrong."""
        if new := [node for node in self.nodes_for(share) if node.id not in self._checked]:
            self._checked |= {node.id for node in new}
            for node, report in inspect_nodes(new, *self._storage, bool(share.gpus)).items():
                if report.problem:
                    self.leave_out(node.id, report.problem, share)

    def leave_out(self, node_id: str, problem: str, share: Share) -> None:
        """No more trials go to this node. If no other can take them, the run ends."""
        node = next((node for node in self.nodes_for(share) if node.id == node_id), None)
        if not node:
            return
        self.unfit |= {node_id}
        if self.nodes_for(share) or (self.joined and len(self.unfit) < MOST_UNFIT):
            self._say(f"Warning: {node.refusal(problem)} This run leaves it out.")
            if self.wait_for_node(share):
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
            self._say(
                f"Warning: GPU {gpu.number} of node {node.name} is set aside, and is tried again "
                f"every {HOLD_MINUTES} minutes: {problem.rstrip('.')}."
            )

    def release(self, wanted: Callable[[Hold], bool] = lambda hold: False) -> None:
        """Gives GPUs back to the trials, but for the holds that are still wanted."""
        for hold in [hold for hold in self._holds if not wanted(hold)]:
            self._holds.remove(hold)
            hold.release()

    def tick(self) -> None:
        self.release(wanted=lambda hold: hold.lasts())

    def _held(self, gpu: Gpu) -> float:
        return sum(hold.share for hold in self._holds if hold.gpu == gpu)


def _describe(nodes: Iterable[Node]) -> str:
    kinds = Counter(f"{n.size} ({n.gpu_kind})" if n.gpu_kind else str(n.size) for n in nodes)
    groups = (f"{count} node{'s' * (count > 1)} with {kind}" for kind, count in kinds.items())
    return f"Running on {', '.join(groups)}."
