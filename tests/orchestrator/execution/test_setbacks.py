"""Setbacks on a real cluster with logical GPUs. None of them costs a trial."""

import psutil
import pytest
from safetensors.torch import save_file
from torchvision.models import resnet18

from dabench.orchestrator.workspace.workspace import Workspace
from support.commands import PRETEND_GPUS
from support.servers import RayCluster

pytestmark = pytest.mark.slow

TINY = {"steps": 4, "batch_size": 4}


@pytest.fixture
def cluster(user):
    made = RayCluster(user.folder, {"SIGNALS": str(user.folder)})
    made.healthy = made.add_node(**PRETEND_GPUS)
    user.variables |= made.variables | {"RAY_ADDRESS": made.address}
    yield made
    made.family.end()


@pytest.mark.ci
def test_a_grid_joins_a_cluster_loses_a_worker_and_finishes(user, cluster):
    grid = user.write_grid(methods=["waits"], set=TINY)
    driver = user.start("grid", "run", grid, "--checkpoint-every", 0.01)
    [waiting] = driver.wait_for(lambda: list(user.folder.glob("waiting-*")), "a trial")
    psutil.Process(int(waiting.name.partition("-")[2])).kill()
    (user.folder / "go").touch()
    assert driver.wait() == 0, driver.log.read_text()
    result = Workspace(user.workspace).result(user.table("trials").trial_id[0])
    assert (result.status, len(result.starts), result.starts[-1] > 0) == ("done", 2, True)


def test_unfit_nodes_that_join_late_are_left_out(user, cluster):
    grid = user.write_grid(methods=["waits"], seeds=3, set=TINY, resources={"cpus": 2})
    driver = user.start("grid", "run", grid)
    driver.wait_for(lambda: list(user.folder.glob("waiting-*")), "a trial")

    cluster.add_node(CUDA_VISIBLE_DEVICES="98,99")
    driver.wait_for_line("cannot use its GPU.* This run leaves it out")
    (user.folder / "broken").mkdir()
    (user.folder / "broken" / "dabench.py").write_text("raise ImportError('half installed')")
    cluster.add_node(PYTHONPATH=user.folder / "broken")
    driver.wait_for_line("half installed.* This run leaves it out")

    (user.folder / "go").touch()
    assert driver.wait() == 0, driver.log.read_text()
    assert list(user.table("trials").node) == [cluster.healthy] * 3


@pytest.mark.parametrize(
    ("faults", "share", "frozen"),
    [("full,dead,flaky,fine", 1, False), ("full,fine", 0.5, False), ("flaky,full,fine", 1, True)],
)
def test_full_and_faulty_gpus_fail_no_trial(user, faults, share, frozen, request):
    cluster, gpus = RayCluster(user.folder, {}), faults.split(",")
    request.addfinalizer(cluster.family.end)
    cluster.add_node(GPUS=len(gpus), GPU_FAULTS=faults, **PRETEND_GPUS)
    user.variables |= cluster.variables | {"RAY_ADDRESS": cluster.address}
    keys = TINY
    if frozen:
        save_file(resnet18().state_dict(), file := user.folder / "weights.safetensors")
        keys = TINY | {"frozen": True, "backbone": "resnet18", "weights": str(file)}
        keys["image_size"], user.data = 32, user.folder / "data"
    grid = user.write_grid(methods=["source_only"], seeds=8, set=keys, resources={"gpus": share})
    said = user.run("grid", "run", grid).stderr
    trials = user.table("trials")
    assert list(trials.status) == ["done"] * 8
    assert set(trials.gpu) == {str(gpus.index("fine"))}
    assert [said.count(f"GPU {n} of node") for n in range(len(gpus))] == [
        fault != "fine" for fault in gpus
    ]
    assert "other processes hold 79.0 of its 80.0 GiB" in said


def test_a_trial_that_outgrows_its_share_gets_a_whole_gpu(user, cluster):
    methods = ["needs_a_whole_gpu", "source_only"]
    grid = user.write_grid(methods=methods, set=TINY, resources={"gpus": 0.25})
    user.run("grid", "run", grid, "--checkpoint-every", 0.01)
    trials = user.table("trials").set_index("method")
    assert trials.gpu_share.to_dict() == {"needs_a_whole_gpu": "1", "source_only": "0.25"}
    grown = trials.trial_id["needs_a_whole_gpu"]
    assert len(Workspace(user.workspace).result(grown).starts) == 2
    assert Workspace(user.workspace).spec(grown).hparams["batch_size"] == 4
