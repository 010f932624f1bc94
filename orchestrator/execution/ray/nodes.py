"""The cluster's nodes that are up, and whether each can run a grid."""

import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dabench import __version__
from dabench.errors import InputError
from dabench.orchestrator.execution import fitness, gpu
from dabench.orchestrator.execution.faults import Setback, UnfitWorker
from dabench.orchestrator.execution.job import Share
from dabench.orchestrator.execution.ray.gpu_holds import own_gpu
from dabench.orchestrator.workspace.storage import Folder
from dabench.source import source_digest

PATIENCE = 300  # seconds for a node to start Python and import torch from a slow disk


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    size: Share
    gpu_kind: str = ""

    def refusal(self, problem: str) -> str:
        return f"Node {self.name} cannot run trials: {problem}."


@dataclass(frozen=True)
class NodeReport:
    problem: str = ""
    libraries: Mapping[str, str] = field(default_factory=dict)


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


def check_nodes(
    workspace: Folder, data: Folder, paths: Iterable[str], gpus: bool = False
) -> list[str]:
    """Refuse a cluster with a node that could not run the trials. Returns warnings."""
    warnings, ours = [], _libraries()
    for node, report in inspect_nodes(live_nodes(), workspace, data, paths, gpus).items():
        if report.problem:
            raise InputError(node.refusal(report.problem))
        warnings += [
            f"Node {node.name} has {name} {found}, and the driver has {ours[name]}."
            for name, found in report.libraries.items()
            if found != ours[name]
        ]
    return warnings


def inspect_nodes(
    nodes: list[Node], workspace: Folder, data: Folder, paths: Iterable[str], gpus: bool
) -> dict[Node, NodeReport]:
    """A node that goes away in the meantime has no report."""
    ours, marker = (__version__, source_digest()), f".probe-{uuid.uuid4().hex}"
    storage = workspace.uri, marker, data.uri, sorted(paths)

    def inspect(has_gpus: bool) -> NodeReport:
        try:
            fitness.check_code(*ours)
            fitness.check_storage(*storage, write=True)
            if gpus and has_gpus:
                gpu.check_driver()
        except UnfitWorker as problem:
            return NodeReport(str(problem))
        return NodeReport(libraries=_libraries())

    workspace.write(marker, b"")
    try:
        return _ask(nodes, inspect)
    finally:
        workspace.remove(marker)


def _ask(nodes: list[Node], question: Callable[[bool], NodeReport]) -> dict[Node, NodeReport]:
    task: Any = ray.remote(num_cpus=0, max_calls=1)(question)
    asked = {
        node: task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(bool(node.size.gpus))
        for node in nodes
    }
    reports = {}
    for node, answer in asked.items():
        try:
            reports[node] = ray.get(answer, timeout=PATIENCE)
        except ray.exceptions.RayError as error:
            if node in live_nodes():  # else it was pre-empted
                cause = str(error).strip().splitlines()[-1].rstrip(".")
                advice = f"Check that dabench {__version__} is installed there"
                reports[node] = NodeReport(f"{cause}. {advice}")
    return reports


def _libraries() -> dict[str, str]:
    return {name: fitness.installed(name) for name in fitness.LIBRARIES}
