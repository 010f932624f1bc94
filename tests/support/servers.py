"""Real servers on loopback: MLflow, S3 and a Ray cluster."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import requests
import s3fs

from dabench.orchestrator.execution.ray.session import NO_REPORTS, PRIVATE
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


def _moto(folder, port):
    return ["-H", "127.0.0.1", "-p", str(port)]


def _seaweed(folder, port):
    """SeaweedFS is four servers in one process, each with an HTTP port and a gRPC port."""
    (data := folder / "seaweed").mkdir()
    parts = "master", "volume", "filer"
    others = [f"{part}.port" for part in parts] + [f"{part}.port.grpc" for part in (*parts, "s3")]
    with ExitStack() as held:  # all are held at once, so that no port is given twice
        held.enter_context(socket.create_server(("127.0.0.1", port)))
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in others]
        ports = [f"-{o}={s.getsockname()[1]}" for o, s in zip(others, sockets, strict=True)]
    return [
        *("server", f"-dir={data}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports),
        *("-master.telemetry=false", "-master.raftHashicorp", "-master.volumeSizeLimitMB=256"),
        *("-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock"),
        *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"),
    ]


S3_PROGRAMS = {"moto_server": _moto, "weed": _seaweed}


class S3Server:
    """Holds one bucket, named `bucket`. Without `program`, the first one on PATH is used."""

    secret = secrets.token_hex(16)

    def __init__(self, folder, program=None):
        wanted = [program] if program else list(S3_PROGRAMS)
        if not (program := next(filter(shutil.which, wanted), None)):
            pytest.skip(f"needs an S3 server on PATH: {' or '.join(wanted)}")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.variables = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = [program, *S3_PROGRAMS[program](folder, port)]
        # SeaweedFS takes the key that it accepts from these variables.
        self.family = Family(
            command, folder / "s3.log", cwd=folder, env=os.environ | self.variables
        )
        try:
            wait_until(lambda: self._listens(port), program)
            self.files = s3fs.S3FileSystem(
                key="testing", secret=self.secret, endpoint_url=self.url, use_listings_cache=False
            )
            self.files.mkdir("bucket")
        except BaseException:
            self.family.end()
            raise

    def _listens(self, port):
        assert self.family.living(), self.family.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0


class RayCluster:
    """A head without CPUs. `ray_nodes.py` adds and removes the workers."""

    def __init__(self, folder, variables):
        # With this file in its home, Ray does not ask the clouds' metadata addresses.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.variables = NO_REPORTS | PRIVATE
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
