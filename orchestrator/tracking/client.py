"""Opens MLflow, with its telemetry off and without its minutes of retries."""

import os
import re
from typing import Any

from filelock import FileLock

from dabench.errors import InputError
from dabench.orchestrator.workspace.workspace import Workspace

NO_CONTACT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def check_uri(uri: str | None) -> None:
    if uri and not re.match(r"(?!file:)[a-z][a-z0-9+_-]*://|databricks$", uri):
        raise InputError(
            "A tracking URI names an MLflow server or a database, "
            "such as http://host:5000 or sqlite:///runs.db."
        )


def own_store(workspace: Workspace) -> str:
    return f"sqlite:///{workspace.local / 'mlflow.db'}"


def open_client(workspace: Workspace, uri: str | None) -> Any:
    os.environ.update(DEFAULTS | dict(os.environ) | NO_CONTACT)  # before MLflow is imported
    from mlflow import MlflowClient

    with lock(workspace, "open"):  # processes that create one database together crash
        return MlflowClient(uri or own_store(workspace))


def lock(workspace: Workspace, name: str) -> FileLock:
    (folder := workspace.local / ".locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"mlflow-{name}.lock", thread_local=False)


def describe(error: Exception) -> str:
    """The error's first line, without the credentials that a URI may hold."""
    return re.sub(r"://\S*@", "://", str(error).strip().partition("\n")[0])[:200].rstrip(".")
