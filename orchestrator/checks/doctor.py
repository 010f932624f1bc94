"""Examines the driver, which is the machine that runs the command, and then the nodes."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from dabench.errors import InputError, RunAborted
from dabench.orchestrator.checks.findings import Check, Machine, run_check
from dabench.orchestrator.checks.storage import marked
from dabench.orchestrator.execution.ray.session import is_local, ray_session
from dabench.orchestrator.tracking.client import check_uri, explain, open_client, own_store
from dabench.orchestrator.workspace.storage import Folder, cache_folder
from dabench.orchestrator.workspace.workspace import Workspace


def examine(
    address: str | None,
    workspace: Workspace,
    data: Folder,
    tracking_uri: str | None,
    say: Callable[[str], None],
) -> list[Machine]:
    check_uri(tracking_uri)
    driver, nodes, joined = Machine("driver"), [], not is_local(address)
    with ExitStack() as stack:
        try:
            storage = stack.enter_context(marked(workspace.folder, data))
            driver.checks.append(Check("storage", f"workspace {workspace}, data {data.uri}"))
        except InputError as error:
            storage = None
            driver.checks.append(Check("storage", problem=_storage_problem(error)))
        if storage or tracking_uri:
            driver.checks.append(run_check("MLflow", partial(_mlflow, workspace, tracking_uri)))
        try:
            stack.enter_context(ray_session(address, cache_folder("doctor", "") / "ray.log"))
            # These import Ray, which must wait until the session has set Ray's switches.
            from dabench.orchestrator.checks.cluster import examine_cluster
            from dabench.orchestrator.execution.ray.cluster import Cluster

            cluster = Cluster(joined, workspace.folder, data, (), say, show_wait=say)
            nodes = examine_cluster(cluster, storage, say)
            driver.checks.append(Check("Ray", f"joined {address}" if joined else "starts here"))
        except (InputError, RunAborted) as error:
            driver.checks.append(Check("Ray", problem=str(error).rstrip(".")))
    return [driver, *nodes]


def _storage_problem(error: InputError) -> str:
    return f"{str(error).rstrip('.')}. Check --workspace, --data-dir and their credentials"


def _mlflow(workspace: Workspace, uri: str | None) -> str:
    """Only the driver talks to MLflow."""
    try:
        open_client(workspace, uri).search_experiments(max_results=1)
    except Exception as error:
        advice = ". Check that it runs, and --tracking-uri and its credentials" if uri else ""
        raise InputError(explain(error, workspace, uri) + advice) from error
    return "answers" if uri else own_store(workspace)  # a given URI may hold a password
