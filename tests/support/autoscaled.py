"""A Ray head on loopback with Ray's real autoscaler, whose fake provider starts local processes."""

import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from dabench.orchestrator.execution.ray.session import NO_REPORTS, PRIVATE
from support.commands import Family
from support.servers import free_port

HEAD_ID = "f" * 51 + "00000"  # the fake provider expects this one
MEMORY = 2**27
NO_COMMANDS = (
    *("initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands"),
    *("head_start_ray_commands", "worker_start_ray_commands", "cluster_synced_files"),
)


class AutoscaledCluster:
    """It starts without workers, and may add two that have one CPU and one logical GPU each."""

    def __init__(self, folder, variables, head_cpus=0, version=2, idle_seconds=15):
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self.variables = NO_REPORTS | PRIVATE
        worker = {"CPU": 1, "GPU": 1, "object_store_memory": MEMORY}
        config = {
            "cluster_name": "test",
            "max_workers": 2,
            "idle_timeout_minutes": idle_seconds / 60,
            "provider": {
                "type": "external",  # `fake_multinode` needs a file that Ray's wheel leaves out
                "module": "fake_cloud.FakeCloud",
                "gcs_address": self.address,
                "head_node_id": HEAD_ID,
                "launch_multiple": version == 2,
                "use_node_id_as_ip": True,
                "disable_node_updaters": True,
                "disable_launch_config_check": True,
            },
            "auth": {},
            "head_node_type": "ray.head.default",
            "available_node_types": {
                "ray.head.default": _node_type({"CPU": head_cpus}, most=0),
                "gpu": _node_type(worker, most=2),
            },
            "file_mounts": {},
            **{key: [] for key in NO_COMMANDS},
        }
        # With this file in its home, Ray also does not ask the clouds' metadata addresses.
        (file := folder / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
        self._temp = tempfile.mkdtemp(prefix="ray-", dir="/tmp")  # short enough for a socket
        own = {
            "HOME": str(folder),
            "SIGNALS": str(folder),
            "RAY_TMPDIR": self._temp,
            "RAY_FAKE_CLUSTER": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_enable_autoscaler_v2": str(int(version == 2)),
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
            "PYTHONUNBUFFERED": "1",
        }
        command = [
            *(sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"),
            *(f"--port={port}", f"--num-cpus={head_cpus}", "--num-gpus=0"),
            *(f"--autoscaling-config={file}", f"--object-store-memory={MEMORY}"),
            *("--include-dashboard=false", "--min-worker-port=0", "--max-worker-port=0"),
        ]
        environment = os.environ | variables | self.variables | own
        paths = str(Path(__file__).with_name("cloud")), environment.get("PYTHONPATH")
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        self.family = Family(command, folder / "head.log", env=environment)
        self.family.wait_for_line("Ray runtime started")

    def nodes(self):
        """The raylet process of each worker node."""
        found = []
        for process in self.family.process.children(recursive=True):
            with suppress(psutil.Error):
                words = " ".join(process.cmdline())
                if process.name() == "raylet" and words and HEAD_ID not in words:
                    found.append(process)
        return found

    def end(self):
        self.family.end()
        with suppress(OSError):  # for whoever looks into a failed test
            shutil.copy(f"{self._temp}/ray/session_latest/logs/monitor.log", self.family.log.parent)
        shutil.rmtree(self._temp, ignore_errors=True)


def _node_type(resources, most):
    return {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": most}
