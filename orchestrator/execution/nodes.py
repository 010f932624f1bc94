"""What the cluster's nodes have, and whether they can run a grid."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dabench import __version__
from dabench.errors import InputError
from dabench.orchestrator.execution.job import Share, version_problem
from dabench.orchestrator.grid.definition import Resources
from dabench.orchestrator.workspace.storage import Folder

SMALL_NETWORK, LARGE_NETWORK = Share(cpus=1, gpus=0.25), Share(cpus=2, gpus=1)
PATIENCE = 300  # seconds for a node to start Python and import torch from a slow disk


def node_sizes() -> set[Share]:
    """Of the nodes that are up, and of those that the autoscaler may add."""
    sizes: list[Mapping[str, float]] = [node["Resources"] for node in _workers()]
    if config := ray._private.state.state.get_cluster_config():
        sizes += [group.resources for group in config.node_group_configs if group.max_count]
    return {Share(int(s["CPU"]), s.get("GPU", 0)) for s in sizes if s.get("CPU", 0) >= 1}


def share_for(asked: Resources, small_network: bool, nodes: set[Share]) -> Share:
    """Tune would wait for ever for a share that no node has, so that is an error here."""
    usual = SMALL_NETWORK if small_network else LARGE_NETWORK
    gpus = asked.gpus
    if gpus is None:
        gpus = usual.gpus if any(node.gpus for node in nodes) else 0
    most_cpus = max((node.cpus for node in nodes if node.gpus >= gpus), default=0)
    share = Share(asked.cpus or max(min(usual.cpus, most_cpus), 1), gpus)
    if share.cpus > most_cpus:
        have = "; ".join(sorted(map(str, nodes))) or "no CPUs"
        raise InputError(
            f"A trial asks for {share}, and no node can give that. The nodes have: {have}. "
            "Lower `resources`, or add a node."
        )
    return share


@dataclass(frozen=True)
class Report:
    problem: str = ""
    cuda: bool = False


def check_nodes(workspace: Folder, data: Folder, paths: Iterable[str]) -> list[str]:
    """Refuse a cluster with a node that could not run the trials. Returns warnings."""

    def version() -> str:  # a closure travels whole, so it also runs where dabench is missing
        try:
            import dabench
        except ImportError:
            return "not installed"
        return dabench.__version__

    nodes = _workers()
    for node, found in _ask(nodes, version):
        _refuse(node, version_problem(__version__, found))
    probe = f".probe-{uuid.uuid4().hex}"
    workspace.write(probe, b"")
    try:
        reports = _ask(nodes, _inspect, workspace.uri, probe, data.uri, sorted(paths))
    finally:
        workspace.remove(probe)
    for node, report in reports:
        _refuse(node, report.problem)
    return [
        f"{_name(node)} has GPUs that PyTorch cannot use, so its trials run on the CPU."
        for node, report in reports
        if node["Resources"].get("GPU") and not report.cuda
    ]


def _inspect(workspace: str, probe: str, data: str, paths: Sequence[str]) -> Report:
    import torch

    advice = "Use a shared folder or an s3:// URI, and give each node its credentials"
    try:
        if not Folder(workspace).exists(probe):
            return Report(f"it cannot see the workspace {workspace}. {advice}")
        Folder(workspace).write(probe, b"")
        if not all(map(Folder(data).exists, paths)):
            return Report(f"it cannot see the prepared data in {data}. {advice}")
    except InputError as error:
        return Report(f"{str(error).rstrip('.')}. {advice}")
    return Report(cuda=torch.cuda.is_available())


def _ask(nodes: list[Any], question: Callable[..., Any], *arguments: Any) -> list[tuple[Any, Any]]:
    task: Any = ray.remote(num_cpus=0, max_calls=1)(question)
    asked = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(*arguments)
        for node in nodes
    ]
    answers = []
    for node, answer in zip(nodes, asked, strict=True):
        try:
            answers.append((node, ray.get(answer, timeout=PATIENCE)))
        except ray.exceptions.RayError as error:
            if node["NodeID"] in {alive["NodeID"] for alive in _workers()}:  # else pre-empted
                _refuse(node, str(error).strip().splitlines()[-1])
    return answers


def _refuse(node: Any, problem: str | None) -> None:
    if problem:
        raise InputError(f"{_name(node)} cannot run trials: {problem}.")


def _workers() -> list[Any]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _name(node: Any) -> str:
    return f"Node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
