import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from dabench.errors import InputError, RunAborted
from dabench.orchestrator.tracking.client import (
    DEFAULTS,
    artifact_folder,
    check_uri,
    experiment_name,
    open_client,
    patient,
)
from dabench.orchestrator.workspace.workspace import Workspace
from support.in_process import command
from support.made_up import MadeUpGrid
from support.servers import free_port, mlflow_runs

ARN = "arn:aws:sagemaker:eu-west-1:000000000000:mlflow-tracking-server/lab"


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile"])
def test_on_databricks_an_experiment_is_named_by_an_absolute_path(uri, tmp_path):
    check_uri(uri)
    assert experiment_name("digits", uri) == "/Shared/dabench-digits"
    assert artifact_folder(Workspace(tmp_path), "digits", uri) is None


def test_a_sagemaker_arn_is_taken_once_its_plugin_is_installed(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="pip install sagemaker-mlflow"):
        check_uri(ARN)
    (tmp_path / "sagemaker_mlflow.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    check_uri(ARN)
    assert experiment_name("digits", ARN) == "digits"
    assert artifact_folder(Workspace(tmp_path), "digits", ARN) is None


@pytest.mark.parametrize("uri", ["./mlruns", "file:///mlruns", "arn:aws:s3:::bucket"])
def test_other_places_are_refused(uri):
    with pytest.raises(InputError, match="server or a database"):
        check_uri(uri)


def test_a_database_that_is_cut_short_is_named_and_the_remedy_works(runs):
    MadeUpGrid(runs).row("dann", [70, 71]).save()
    database = runs / "mlflow.db"
    database.write_bytes(database.read_bytes()[:100_000])
    message = f"{database} is damaged. Delete it, then run `dabench sync NAME`"
    with pytest.raises(RunAborted, match=message):
        command("sync", "--workspace", runs)
    with pytest.raises(InputError, match=message):
        command("ui", "--port", free_port(), "--workspace", runs)
    database.unlink()
    command("sync", "--workspace", runs)
    assert len(mlflow_runs(f"sqlite:///{database}", "made-up")) == 2


def test_a_database_of_another_mlflow_is_named_with_the_same_remedy(runs):
    MadeUpGrid(runs).row("dann", [70]).save()
    with closing(sqlite3.connect(runs / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'later'")
    with pytest.raises(RunAborted, match=r"mlflow\.db cannot be used: .* Delete it"):
        command("sync", "--workspace", runs)


KILLED_WHILE_CREATING = """
import os, signal, sys
from sqlalchemy import Engine, event
from dabench.orchestrator.tracking.client import open_client
from dabench.orchestrator.workspace.workspace import Workspace

@event.listens_for(Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *_):
    if "CREATE TABLE _alembic_tmp" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

open_client(Workspace(sys.argv[1]), None)
"""


@pytest.mark.slow
def test_a_kill_while_the_database_is_created_does_no_harm(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_CREATING, tmp_path])
    assert killed.returncode == -signal.SIGKILL
    assert open_client(Workspace(tmp_path), None).create_experiment("grid")
    assert [path.name for path in tmp_path.rglob("*.db*")] == ["mlflow.db"]


def test_an_upload_may_take_longer_unless_the_user_has_set_a_limit(monkeypatch):
    monkeypatch.setenv(timeout := "MLFLOW_HTTP_REQUEST_TIMEOUT", DEFAULTS[timeout])
    monkeypatch.setenv(retries := "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    with patient():
        assert (os.environ[timeout], os.environ[retries]) == ("600", "1")
    assert os.environ[timeout] == "15"
