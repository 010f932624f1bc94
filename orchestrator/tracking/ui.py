"""MLflow's web interface to a workspace."""

import os
import socket
import sys
from typing import NoReturn

from dabench.errors import InputError
from dabench.orchestrator.tracking.client import open_client, own_store
from dabench.orchestrator.workspace.workspace import Workspace

HOST = "127.0.0.1"  # it has no login


def serve(workspace: Workspace, port: int) -> NoReturn:
    """Replace this process with the server."""
    workspace.grid()
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"Port {port} is taken. Choose another with --port.") from error
    open_client(workspace, None)
    print(f"MLflow is starting at http://{HOST}:{port} (Ctrl-C ends it).", file=sys.stderr)
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--backend-store-uri", own_store(workspace)),
        *("--artifacts-destination", str(workspace.local / "mlartifacts")),
        *("--host", HOST, "--port", str(port), "--workers", "1"),
        *("--uvicorn-opts", "--log-level warning"),
    ]
    os.execve(sys.executable, command, os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
