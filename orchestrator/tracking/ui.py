"""MLflow's web interface to a workspace."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from dabench.errors import InputError, RunAborted
from dabench.orchestrator.tracking.client import experiment_name, open_client, own_store
from dabench.orchestrator.workspace.workspace import Workspace

HOST = "127.0.0.1"  # loopback only, because MLflow has no login
# Without the query, MLflow opens its pages for language models, which show no runs.
RUNS_PAGE = "#/experiments/{}/runs?workflowType=machine_learning"


def serve(workspace: Workspace, port: int) -> None:
    """Until it is interrupted. The links are printed once they work."""
    if not workspace.grid_names():
        raise InputError(f"No grid has run in {workspace}. Try: dabench grid run quickstart")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"Port {port} is taken. Choose another with --port.") from error
    print("Starting MLflow, which takes some seconds. Ctrl-C ends it.", file=sys.stderr)
    links = grid_links(workspace, f"http://{HOST}:{port}")
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--backend-store-uri", own_store(workspace)),
        *("--artifacts-destination", str(workspace.local / "mlartifacts")),
        *("--host", HOST, "--port", str(port), "--workers", "1"),
        *("--uvicorn-opts", "--log-level warning"),
    ]
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    # Its own session keeps Ctrl-C from the server, which would answer with a traceback.
    server = subprocess.Popen(command, env=variables, start_new_session=True)
    try:
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            print("MLflow is ready. Open a grid's runs:", *links, sep="\n  ", file=sys.stderr)
        raise RunAborted(f"MLflow's server ended with exit code {server.wait()}.")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _answers(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as server:
        server.request("GET", "/health")
        return server.getresponse().status == 200
    return False


def grid_links(workspace: Workspace, server: str) -> list[str]:
    """One line per grid, with the address of its runs."""
    client, lines = open_client(workspace, None), []
    for grid in workspace.grid_names():
        experiment = client.get_experiment_by_name(experiment_name(grid, None))
        if experiment and experiment.lifecycle_stage == "active":
            lines.append(f"{grid}: {server}/{RUNS_PAGE.format(experiment.experiment_id)}")
        else:
            lines.append(f"{grid}: not in this store. To add it: dabench sync {grid}")
    return lines
