"""The example clusters, as far as they can be tried without a cloud."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml
from jsonschema import ValidationError
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config

ROOT = Path(__file__).parents[3]


@pytest.fixture
def config():
    return yaml.safe_load((ROOT / "cluster.yaml").read_text())


def test_it_is_valid_against_rays_schema(config):
    validate_config(prepare_config(config))
    with pytest.raises(ValidationError):
        validate_config(prepare_config(config | {"max_wrokers": 1}))


def test_only_ssh_is_open_and_tokens_are_on(config):
    config = prepare_config(config)
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    assert "--dashboard-host=127.0.0.1" in " ".join(config["head_start_ray_commands"])


def test_the_manuals_policy_lets_the_head_pass_on_the_workers_role(config):
    head, worker = (
        kind["node_config"]["IamInstanceProfile"]["Name"]
        for kind in config["available_node_types"].values()
    )
    manual = (ROOT / "docs" / "cluster.md").read_text()
    policy = yaml.safe_load(manual.partition("```json")[2].partition("```")[0])
    [passed] = [s["Resource"] for s in policy["Statement"] if s["Action"] == "iam:PassRole"]
    assert passed.endswith(f":role/{worker}") and f"`{head}`" in manual


def test_rays_autoscaler_reads_gpu_workers_from_the_kuberay_example():
    cluster = yaml.safe_load((ROOT / "kuberay.yaml").read_text())
    cluster["metadata"]["namespace"] = "default"  # as kubectl fills it in
    head, worker = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"].values()
    assert head["resources"]["CPU"] == 0
    assert worker["min_workers"] == 0 and worker["resources"]["GPU"] > 1


def write_wheel(folder, name, version, code, metadata=""):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{info}/METADATA", head + metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.slow
def test_a_late_worker_gets_the_heads_versions_and_a_rebuilt_wheel(config, tmp_path):
    """The real setup commands but for apt's, with two tiny packages and no index."""
    head, worker, index = (tmp_path / name for name in ("head", "worker", "index"))
    config = prepare_config(config)

    def set_up(home, commands):
        home.mkdir(exist_ok=True)
        report = "~/env/bin/python -c 'import dabench, library'"
        script = "\n".join([*(command for command in commands if "apt-get" not in command), report])
        variables = {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(index),
        }
        output = subprocess.check_output(
            ["bash", "-ec", script], env=variables, cwd=home, text=True
        )
        return output.split()[-2:]

    needs = "Provides-Extra: cluster\nRequires-Dist: library; extra == 'cluster'\n"
    write_wheel(index, "library", "1", "print('old')")
    for build in "first", "rebuilt":
        write_wheel(head / "dist", "dabench", "0.1", f"print('{build}')", needs)
        assert set_up(head, config["head_setup_commands"]) == [build, "old"]

    write_wheel(index, "library", "2", "print('new')")
    for path in config["cluster_synced_files"]:
        shutil.copytree(head / path.removeprefix("~/"), worker / path.removeprefix("~/"))
    assert set_up(worker, config["worker_setup_commands"]) == ["rebuilt", "old"]
