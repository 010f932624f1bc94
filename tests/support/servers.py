"""Real servers on loopback: MLflow, S3 and a Ray cluster."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from dabench.orchestrator.execution.session import NO_REPORTS, PRIVATE
from dabench.orchestrator.tracking.client import NO_CONTACT
from support.commands import Family, wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    with suppress(requests.RequestException):
        return requests.get(url, timeout=5).ok
    return False


def mlflow_runs(uri, experiment):
    """Each run of an experiment, with the steps of the points on its curve."""
    os.environ.update(NO_CONTACT)
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    found = client.get_experiment_by_name(experiment)
    return [
        (run, [point.step for point in client.get_metric_history(run.info.run_id, "loss/total")])
        for run in (client.search_runs([found.experiment_id]) if found else ())
    ]


class MLflowServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.uri = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [
            *(sys.executable, "-m", "mlflow", "server", "--workers", "1"),
            *("--host", "127.0.0.1", "--port", str(self.port)),
        ]
        variables = os.environ | NO_CONTACT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self.family = Family(command, self.folder / "mlflow.log", cwd=self.folder, env=variables)
        wait_until(lambda: answers(f"{self.uri}/health"), "MLflow")

    def stop(self):
        self.family.end()


class S3Server:
    def __init__(self, folder):
        if not (program := shutil.which("moto_server")):
            pytest.skip("needs an S3 server: moto_server is not on PATH")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.family = Family([program, "-H", "127.0.0.1", "-p", str(port)], folder / "s3.log")
        wait_until(lambda: answers(f"{self.url}/moto-api/"), "S3")
        requests.put(f"{self.url}/bucket", timeout=60).raise_for_status()
        self.secret = secrets.token_hex(16)
        self.variables = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class RayCluster:
    """A head without CPUs. `ray_nodes.py` adds and removes the workers."""

    def __init__(self, folder, variables):
        # With this file in its home, Ray does not ask the clouds' metadata addresses.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.variables = NO_REPORTS | PRIVATE | {"RAY_AUTH_MODE": "token"}
        self.family = Family(
            [sys.executable, Path(__file__).with_name("ray_nodes.py")],
            folder / "cluster.log",
            env=os.environ | variables | self.variables | {"HOME": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self._ask("address")

    def add_node(self, **variables):
        """Two CPUs and two pretend GPUs. Returns the start of its id, as trials record it."""
        return self._ask("add", *(f"{name}={value}" for name, value in variables.items()))

    def remove_node(self, node):
        self._ask("remove", node)

    def _ask(self, *words):
        print(*words, sep="\t", file=self.family.process.stdin, flush=True)
        for line in self.family.process.stdout:
            if line.startswith("answer\t"):
                return line.split()[1]
        raise AssertionError(self.family.log.read_text())
