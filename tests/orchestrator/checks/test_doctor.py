"""`dabench doctor`: its checks in this process, then the command on real Ray nodes."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import dabench
from dabench.orchestrator.checks import devices as on_node
from dabench.orchestrator.checks.against_cpu import PAPERS_METHODS
from dabench.orchestrator.checks.devices import try_gpus, try_methods
from dabench.orchestrator.checks.doctor import _manifests
from dabench.orchestrator.execution import fitness
from dabench.orchestrator.execution.node_checks import Installation, examine_node, marked
from dabench.orchestrator.workspace.storage import Folder
from support.autoscaled import AutoscaledCluster
from support.fake_cuda import fake_cuda
from support.servers import RayCluster, free_port

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
HERE = Installation.here()


def problems(checks):
    return {check.name: check.problem for check in checks if check.problem}


@pytest.fixture
def storage(tmp_path):
    with marked(Folder(tmp_path / "runs"), Folder(tmp_path / "data"), ()) as found:
        yield found


@pytest.fixture
def one_fake_gpu(monkeypatch):
    """The calls into the driver are replaced, and tensors go to the fake GPU."""
    answers = {
        "init": None,
        "set_device": None,
        "reset_peak_memory_stats": None,
        "max_memory_allocated": 3 * 2**20,
        "get_device_name": "Fake A10G",
        "mem_get_info": (2**30, 24 * 2**30),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(on_node, "PAPERS_METHODS", ["source_only"])
    monkeypatch.setattr(on_node, "seconds_per_streamed_jpeg", lambda *_: 1)  # needs CUDA streams
    with fake_cuda():
        yield


def test_a_node_like_the_driver_passes_and_no_marker_stays(tmp_path):
    with marked(Folder(tmp_path / "runs"), Folder(tmp_path / "data"), ()) as storage:
        checks = examine_node(HERE, storage, 0)
    assert [check.name for check in checks] == ["dabench", "libraries", "storage"]
    assert not problems(checks)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_every_fault_of_a_node_is_named_with_its_remedy(storage, tmp_path):
    drivers = replace(HERE, source="0" * 16, libraries=HERE.libraries | {"torch": "2.6.0"})
    found = problems(examine_node(drivers, replace(storage, data=str(tmp_path / "other")), 0))
    assert HERE.source in found["dabench"] and "0" * 16 in found["dabench"]
    assert found["libraries"].endswith("pip install torch==2.6.0")
    assert "cannot see the prepared data" in found["storage"]


def test_another_build_of_the_same_pytorch_is_no_fault(monkeypatch):
    monkeypatch.setattr(fitness, "version", lambda name: f"{HERE.libraries[name]}+other")
    assert not problems(examine_node(HERE, None, 0))


def test_a_data_folder_that_holds_data_is_only_read(quickstart_data, tmp_path):
    before, data = sorted(quickstart_data.iterdir()), Folder(quickstart_data)
    with marked(Folder(tmp_path), data, _manifests(data)) as storage:
        assert sorted(quickstart_data.iterdir()) == before
        assert "quickstart/tilted.json" in storage.paths


@no_gpu
def test_a_gpu_that_pytorch_cannot_use_is_named_with_its_driver(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'NVIDIA A10G, 535.1'\necho 'NVIDIA A10G, 535.1'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    [problem] = problems(examine_node(HERE, None, 2)).values()
    assert problem.startswith("Ray counts GPU 0, GPU 1 (NVIDIA A10G, driver 535.1), but PyTorch")


def test_one_broken_gpu_fails_alone(one_fake_gpu, monkeypatch):
    def memory(index):
        if index == 0:
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
        return 2**30, 24 * 2**30

    monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
    checks, kinds = try_gpus(3)
    assert list(problems(checks)) == ["GPU 0"] and "ECC" in problems(checks)["GPU 0"]
    assert kinds == {"Fake A10G": 1}


@pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")
@pytest.mark.parametrize("wrong", [False, True])
def test_a_gpu_with_wrong_gradients_or_pixels_fails(one_fake_gpu, wrong, monkeypatch):
    relu, decode = torch.relu, on_node.decode_on

    def relu_with_a_wrong_gradient(maps):
        right = relu(maps)
        return 2 * right - right.detach() if wrong and maps.is_cuda else right

    monkeypatch.setattr(torch, "relu", relu_with_a_wrong_gradient)
    monkeypatch.setattr(on_node, "decode_on", lambda _, *rows: decode("cpu", *rows) // (1 + wrong))
    node = try_methods("a", 0)
    assert list(problems(node.checks)) == (["source_only", "JPEG"] if wrong else [])
    [comparison] = node.comparisons
    assert comparison.agrees != wrong and "3 MiB" in str(comparison)


@pytest.mark.slow
def test_this_machine_is_fit(user):
    printed = user.run("doctor").stdout
    assert printed.endswith("Every check passed.\n") and "FAILED" not in printed
    assert all(f"ok      {method}" in printed for method in PAPERS_METHODS)


@pytest.mark.slow
def test_a_dead_cluster_and_a_dead_mlflow_are_both_reported(user):
    dead = f"127.0.0.1:{free_port()}"
    arguments = "--address", dead, "--tracking-uri", f"http://me:secret@{dead}"
    printed = user.run("doctor", *arguments, exits=1).stdout
    remedies = printed.partition("What to do:\n")[2].splitlines()
    assert [line.split(": ")[1] for line in remedies] == ["MLflow", "Ray"]
    assert "secret" not in printed


@no_gpu
@pytest.mark.slow
def test_a_cluster_with_unusable_gpus_and_a_rebuilt_node_is_unfit(user, tmp_path, request):
    rebuilt = tmp_path / "rebuilt" / "dabench"
    shutil.copytree(Path(dabench.__file__).parent, rebuilt)
    with (rebuilt / "seeds.py").open("a") as file:
        file.write("# rebuilt\n")
    cluster = RayCluster(tmp_path, {})
    request.addfinalizer(cluster.family.end)
    same, other = cluster.add_node(), cluster.add_node(PYTHONPATH=rebuilt.parent)
    user.variables |= cluster.variables

    report = json.loads(user.run("doctor", "--address", cluster.address, "--json", exits=1).stdout)
    assert report["fit"] is False
    failed = {
        machine["name"].partition(",")[0]: {
            c["name"]: c["problem"] for c in machine["checks"] if c["problem"]
        }
        for machine in report["machines"]
    }
    assert {name: list(checks) for name, checks in failed.items()} == {
        "driver": [],
        f"node {same}": ["GPU driver"],
        f"node {other}": ["dabench", "GPU driver"],
        f"the CPU of node {same}": [],
    }
    assert "GPU 0, GPU 1" in failed[f"node {same}"]["GPU driver"]
    assert [c["method"] for c in report["machines"][-1]["comparisons"]] == list(PAPERS_METHODS)


@no_gpu
@pytest.mark.slow
def test_an_autoscaler_is_asked_for_a_node_to_examine(user, request):
    cluster = AutoscaledCluster(user.folder, {})
    request.addfinalizer(cluster.end)
    user.variables |= cluster.variables
    assert not cluster.nodes()
    [remedy] = user.run("doctor", "--address", cluster.address, exits=1).stdout.split("\n- ")[1:]
    assert "Ray counts GPU 0 (" in remedy
