"""Sends the checks to the nodes of a running Ray."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dabench import __version__
from dabench.errors import InputError
from dabench.orchestrator.checks.devices import Installation, examine_node, try_methods
from dabench.orchestrator.checks.findings import Check, Machine
from dabench.orchestrator.checks.storage import Storage
from dabench.orchestrator.execution.ray.cluster import Cluster
from dabench.orchestrator.execution.ray.nodes import PATIENCE, Node, live_nodes
from dabench.orchestrator.execution.shares import smallest_shares
from dabench.orchestrator.grid.definition import Resources

Question = tuple[Node, Callable[[], Machine]]


def examine_cluster(
    cluster: Cluster, storage: Storage | None, say: Callable[[str], None]
) -> list[Machine]:
    """Each node, then each kind of device."""
    nodes, here = _find_nodes(cluster), Installation.here()
    say(f"Examining {len(nodes)} node{'s' * (len(nodes) > 1)}.")
    machines = _ask([
        (node, partial(examine_node, _title(node), int(node.size.gpus), here, storage))
        for node in nodes
    ])  # fmt: skip
    say("Training a few steps on each kind of device.")
    return machines + _ask(_trials(nodes, machines))


def _find_nodes(cluster: Cluster) -> list[Node]:
    """As a grid does, this asks an autoscaler for a first GPU node."""
    if not any(map(cluster.wait_for_node, smallest_shares(Resources()))):
        raise InputError("No node has CPUs, and none is being added. Start a worker node.")
    return sorted(live_nodes(), key=_title)


def _trials(nodes: Sequence[Node], machines: Sequence[Machine]) -> list[Question]:
    """One GPU of each kind. If no GPU works, the CPU of one node."""
    sound = [
        (node, machine)
        for node, machine in zip(nodes, machines, strict=True)
        if machine.checks[0].name == "dabench" and not machine.checks[0].problem
    ]
    kinds: dict[str, tuple[Node, int | None]] = {}
    for node, machine in sound:
        for kind, index in machine.devices.items():
            kinds.setdefault(kind, (node, index))
    if sound and not kinds:
        kinds["the CPU"] = sound[0][0], None
    return [
        (node, partial(try_methods, f"{kind} of {_title(node)}", index))
        for kind, (node, index) in kinds.items()
    ]


def _ask(questions: Sequence[Question]) -> list[Machine]:
    """All at once, each in a new process. They reserve nothing, so a busy node answers too."""
    task: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(lambda question: question())
    answers = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(question)
        for node, question in questions
    ]
    ray.wait(answers, num_returns=len(answers), timeout=PATIENCE)
    machines = []
    for (node, _), answer in zip(questions, answers, strict=True):
        try:
            machines.append(ray.get(answer, timeout=1))
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1].rstrip(".")
            problem = f"{cause}. Check that the node is up and has dabench {__version__}"
            machines.append(Machine(_title(node), [Check("worker", problem=problem)]))
    return machines


def _title(node: Node) -> str:
    """Several nodes may run on one host, so the title holds the id that trials record."""
    return f"node {node.id[:8]}, {node.name}"
