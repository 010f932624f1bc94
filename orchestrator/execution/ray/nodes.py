"""The cluster's nodes that are up, and the way to ask them something."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import ray
from ray.util import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dabench import __version__
from dabench.orchestrator.execution.faults import Setback
from dabench.orchestrator.execution.job import Share
from dabench.orchestrator.execution.node_checks import Check, Installation, Storage, examine_node
from dabench.orchestrator.execution.ray.gpu_holds import own_gpu

PATIENCE = 300  # seconds for a node to start Python and import torch from a slow disk
WAIT_MINUTES = 30  # for a cloud to start a node and install its packages
T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    size: Share
    gpu_kind: str = ""

    def refusal(self, problem: str) -> str:
        return f"Node {self.name} cannot run trials: {problem}."


def live_nodes() -> list[Node]:
    """Those that have CPUs. A head without any never trains."""
    return [
        Node(
            node["NodeID"],
            f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})",
            Share(int(node["Resources"]["CPU"]), node["Resources"].get("GPU", 0)),
            node["Labels"].get("ray.io/accelerator-type", ""),
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
    ]


def nodes_with(share: Share, avoids: Collection[str]) -> list[Node]:
    return [node for node in live_nodes() if share.fits(node.size) and node.id not in avoids]


def wait_for_nodes(
    least: Share, wanted: Share, avoids: Collection[str], show_wait: Callable[[str], None]
) -> list[Node]:
    """The nodes with at least this share. If none is up, it asks for `wanted`, and waits.

    Ray has no public way to tell whether a cluster can grow, or with which nodes.
    """
    if nodes := nodes_with(least, avoids):
        return nodes
    sizes = "; ".join(sorted({str(node.size) for node in nodes_with(Share(), avoids)}))
    advice = f"The running ones have {sizes}." if sizes else "None is running."
    advice += " If none can have a GPU, set `resources: {gpus: 0}`." * (least != wanted)
    wait = f"Waiting up to {WAIT_MINUTES} minutes for a node with {wanted}; see `ray status`."
    show_wait(f"{wait} {advice}")
    request = placement_group(**placement(wanted, avoids))
    deadline = time.monotonic() + 60 * WAIT_MINUTES
    try:
        while not (nodes := nodes_with(least, avoids)) and time.monotonic() < deadline:
            time.sleep(0.5)
        return nodes
    finally:
        remove_placement_group(request)
        show_wait("")


def placement(share: Share, avoids: Collection[str]) -> dict[str, Any]:
    """The arguments of a placement group that holds this share on any node but these."""
    return {
        "bundles": [{"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {})],
        "bundle_label_selector": [any_node_but(avoids)] if avoids else None,
    }


def any_node_but(avoids: Collection[str]) -> dict[str, str]:
    return {"ray.io/node-id": f"!in({','.join(sorted(avoids))})"} if avoids else {}


def located(setback: Setback) -> Setback:
    """Call this on the worker, to tell the driver where the setback happened."""
    setback.node, setback.gpu = ray.get_runtime_context().get_node_id(), own_gpu()
    return setback


def inspect_nodes(
    nodes: Sequence[Node], storage: Storage | None, gpus: bool
) -> dict[Node, list[Check]]:
    """A node that goes away in the meantime is left out."""
    examine = partial(examine_node, Installation.here(), storage)
    answers = ask([(node, partial(examine, int(gpus * node.size.gpus))) for node in nodes])
    alive = live_nodes()
    return {
        node: [found] if isinstance(found, Check) else found
        for node, found in zip(nodes, answers, strict=True)
        if node in alive
    }


def ask(questions: Sequence[tuple[Node, Callable[[], T]]]) -> list[T | Check]:
    """All at once, each in a new process. They reserve nothing, so a busy node answers too."""
    task: Any = ray.remote(num_cpus=0, max_calls=1)(lambda question: question())
    asked = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(question)
        for node, question in questions
    ]
    return list(map(_answer, asked))


def _answer(asked: Any) -> Any:
    try:
        return ray.get(asked, timeout=PATIENCE)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1].rstrip(".")
        advice = f"Check that the node is up and has dabench {__version__}"
        return Check("worker", problem=f"{cause}. {advice}")
