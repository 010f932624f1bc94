"""`dabench doctor`: examines the driver, then each node, then each kind of device."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from dabench.errors import InputError, RunAborted
from dabench.orchestrator.checks.devices import Machine, try_gpus, try_methods
from dabench.orchestrator.execution.node_checks import Check, Storage, marked, run_check
from dabench.orchestrator.execution.ray.session import is_local, ray_session
from dabench.orchestrator.execution.shares import smallest_shares
from dabench.orchestrator.grid.definition import Resources
from dabench.orchestrator.tracking.client import check_uri, explain, open_client, own_store
from dabench.orchestrator.workspace.storage import Folder, cache_folder
from dabench.orchestrator.workspace.workspace import Workspace

Say = Callable[[str], None]


def examine(
    address: str | None, workspace: Workspace, data: Folder, tracking_uri: str | None, say: Say
) -> list[Machine]:
    check_uri(tracking_uri)
    driver, nodes, storage = Machine("driver"), [], None
    with ExitStack() as stack:
        try:
            storage = stack.enter_context(marked(workspace.folder, data, _manifests(data)))
            driver.checks.append(Check("storage", f"workspace {workspace}, data {data.uri}"))
        except InputError as error:
            advice = "Check --workspace, --data-dir and their credentials"
            driver.checks.append(Check("storage", problem=f"{str(error).rstrip('.')}. {advice}"))
        if storage or tracking_uri:
            driver.checks.append(run_check("MLflow", partial(_mlflow, workspace, tracking_uri)))
        try:
            stack.enter_context(ray_session(address, cache_folder("doctor", "") / "ray.log"))
            nodes = _examine_nodes(storage, say)
            found = "starts here" if is_local(address) else f"joined {address}"
            driver.checks.append(Check("Ray", found))
        except (InputError, RunAborted) as error:
            driver.checks.append(Check("Ray", problem=str(error).rstrip(".")))
    return [driver, *nodes]


def _manifests(data: Folder) -> list[str]:
    suites = [name for name in data.names() if not name.startswith(".")]
    return [f"{s}/{name}" for s in suites for name in data.names(s) if name.endswith(".json")]


def _mlflow(workspace: Workspace, uri: str | None) -> str:
    """Only the driver talks to MLflow."""
    try:
        open_client(workspace, uri).search_experiments(max_results=1)
    except Exception as error:
        advice = ". Check that it runs, and --tracking-uri and its credentials" if uri else ""
        raise InputError(explain(error, workspace, uri) + advice) from error
    return "answers" if uri else own_store(workspace)  # a given URI may hold a password


def _examine_nodes(storage: Storage | None, say: Say) -> list[Machine]:
    # This imports Ray, which must wait until the session has set Ray's switches.
    from dabench.orchestrator.execution.ray import nodes as on

    if not (nodes := on.wait_for_nodes(*smallest_shares(Resources()), (), say)):
        raise InputError("No node has CPUs, and none was added. Start a worker node.")
    say(f"Examining {len(nodes)} node{'s' * (len(nodes) > 1)}.")
    # Several nodes may run on one host, so a title holds the id that trials record.
    machines = {
        node: Machine(f"node {node.id[:8]}, {node.name}", checks)
        for node, checks in on.inspect_nodes(nodes, storage, gpus=True).items()
    }
    sound = [node for node, machine in machines.items() if machine.passed("dabench")]
    with_gpus = [node for node in sound if machines[node].passed("GPU driver")]
    answers = on.ask([(node, partial(try_gpus, int(node.size.gpus))) for node in with_gpus])
    kinds: dict[str, tuple[on.Node, int | None]] = {}
    for node, answer in zip(with_gpus, answers, strict=True):
        checks, gpus = ([answer], {}) if isinstance(answer, Check) else answer
        machines[node].checks += checks
        kinds = {kind: (node, index) for kind, index in gpus.items()} | kinds
    if sound and not kinds:
        kinds["the CPU"] = sound[0], None

    say("Training a few steps on each kind of device.")
    trials = {f"{kind} of {machines[node].name}": (node, i) for kind, (node, i) in kinds.items()}
    tried = on.ask([(node, partial(try_methods, name, i)) for name, (node, i) in trials.items()])
    return [*machines.values()] + [
        Machine(name, [found]) if isinstance(found, Check) else found
        for name, found in zip(trials, tried, strict=True)
    ]
