"""Opens MLflow, with its telemetry off and without its minutes of retries."""

import os
import re
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dabench.environment import environment
from dabench.errors import InputError
from dabench.locks import locked
from dabench.orchestrator.tracking.database import (
    REBUILD,
    check_database,
    create_whole,
    follow_move,
)
from dabench.orchestrator.workspace.workspace import Workspace

NO_CONTACT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
# A server passes a whole model on to its bucket before it answers.
FOR_UPLOADS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3", "MLFLOW_HTTP_REQUEST_TIMEOUT": "600"}
SAGEMAKER = r"arn:aws[a-z-]*:sagemaker:"
DATABRICKS = r"databricks($|://)"
DATABRICKS_PREFIX = "/Shared/dabench-"  # Databricks names an experiment by an absolute path


def check_uri(uri: str | None) -> None:
    if uri and not re.match(rf"(?!file:)[a-z][a-z0-9+_-]*://|{DATABRICKS}|{SAGEMAKER}", uri):
        raise InputError(
            "A tracking URI names an MLflow server or a database, "
            "such as http://host:5000 or sqlite:///runs.db."
        )
    if uri and re.match(SAGEMAKER, uri) and not find_spec("sagemaker_mlflow"):
        raise InputError("MLflow needs a plugin to reach SageMaker: pip install sagemaker-mlflow")


def experiment_name(grid: str, uri: str | None) -> str:
    default = DATABRICKS_PREFIX if re.match(DATABRICKS, uri or "") else ""
    return os.environ.get("DABENCH_EXPERIMENT_PREFIX", default) + grid


def artifact_folder(workspace: Workspace, grid: str, uri: str | None) -> Path | None:
    """None where a server chooses the place. For a database, MLflow would use `./mlruns`."""
    is_server = re.match(rf"http|{DATABRICKS}|{SAGEMAKER}", uri or "")
    return None if is_server else workspace.local / "mlartifacts" / grid


def own_store(workspace: Workspace) -> str:
    return f"sqlite:///{database_of(workspace)}"


def open_client(workspace: Workspace, uri: str | None) -> Any:
    os.environ.update(DEFAULTS | dict(os.environ) | NO_CONTACT)  # before MLflow is imported
    from mlflow import MlflowClient
    from mlflow.entities import ViewType

    with locked(lock_file(workspace, "open")):  # two that create one database at once can crash
        if not uri:
            check_database(database_of(workspace))
        try:
            if not uri:
                create_whole(database_of(workspace), lambda new: MlflowClient(f"sqlite:///{new}"))
            client = MlflowClient(uri or own_store(workspace))
            if not uri:
                experiments = client.search_experiments(ViewType.ALL)
                follow_move(database_of(workspace), [e.artifact_location for e in experiments])
        except Exception as error:  # each of MLflow's back ends has its own kinds of error
            raise InputError(f"{explain(error, workspace, uri)}.") from error
    return client


def patient() -> AbstractContextManager[None]:
    """Longer limits, for an upload. Those that the user has set stay."""
    ours = {name for name in FOR_UPLOADS if os.environ.get(name) in (None, DEFAULTS[name])}
    return environment({name: FOR_UPLOADS[name] for name in ours})


def lock_file(workspace: Workspace, name: str) -> Path:
    return workspace.local / ".locks" / f"mlflow-{name}.lock"


def explain(error: Exception, workspace: Workspace, uri: str | None) -> str:
    """One line, with no final stop. For the workspace's own store, it has the file and a remedy."""
    if isinstance(error, InputError):
        return str(error).rstrip(".")
    if uri:
        return describe(error)
    cause = f"{database_of(workspace)} cannot be used: {describe(error)}"
    guess = "If this happens again, the file is damaged or from another version of MLflow"
    return f"{cause}. {guess}. {REBUILD}".rstrip(".")


def describe(error: Exception) -> str:
    """The error's first line, without the credentials that a URI may hold."""
    return re.sub(r"://\S*@", "://", str(error).strip().partition("\n")[0])[:200].rstrip(".")


def database_of(workspace: Workspace) -> Path:
    return workspace.local / "mlflow.db"
