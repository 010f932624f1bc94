"""Grids on a cluster that Ray's real autoscaler grows from no workers, with logical GPUs."""

import psutil
import pytest

from dabench.orchestrator.workspace.workspace import Workspace
from support.autoscaled import AutoscaledCluster
from support.commands import PRETEND_GPUS, wait_until

pytestmark = pytest.mark.slow

TINY = {"steps": 4, "batch_size": 4}


@pytest.fixture
def new_cluster(user, request):
    def start(variables=PRETEND_GPUS, **options):
        cluster = AutoscaledCluster(user.folder, variables, **options)
        request.addfinalizer(cluster.end)
        user.variables |= cluster.variables | {"RAY_ADDRESS": cluster.address}
        return cluster

    return start


def waiting_workers(user, driver, count):
    def found():
        pids = [int(path.name.partition("-")[2]) for path in user.folder.glob("waiting-*")]
        return len(pids) == count and [psutil.Process(pid) for pid in pids]

    return driver.wait_for(found, f"{count} trials to run at once")


@pytest.mark.parametrize("head_cpus", [pytest.param(0, marks=pytest.mark.ci), 1])
def test_a_grid_scales_up_from_zero_loses_a_node_and_scales_down(user, new_cluster, head_cpus):
    cluster = new_cluster(head_cpus=head_cpus)
    assert not cluster.nodes()
    resources = {"gpus": 1} if head_cpus else {}
    grid = user.write_grid(methods=["waits"], seeds=2, set=TINY, resources=resources)
    (no_capacity := user.folder / "no-capacity").touch()
    driver = user.start("grid", "run", grid, "--checkpoint-every", 0.01)
    driver.wait_for_line("Waiting up to 30 minutes for a node with 1 CPU and .* GPU")
    driver.wait_for((user.folder / "refused").exists, "a failed launch")
    no_capacity.unlink()

    first, second = waiting_workers(user, driver, 2)
    assert {first.parent(), second.parent()} == set(cluster.nodes())
    for process in [first.parent(), *first.parent().children(recursive=True)]:
        process.kill()
    (user.folder / "go").touch()

    assert driver.wait() == 0, driver.log.read_text()
    assert "1 node with 1 CPU and 1 GPU" in driver.log.read_text()
    trials = user.table("trials")
    assert list(trials.status) == ["done"] * 2 and (trials.gpu_share.astype(float) > 0).all()
    results = Workspace(user.workspace).results(trials.trial_id).values()
    assert sorted(len(result.starts) for result in results) == [1, 2]
    wait_until(lambda: not cluster.nodes(), "the workers to be removed", 120)


def test_the_autoscaler_replaces_an_unfit_node(user, new_cluster):
    new_cluster()
    (user.folder / "second-unfit").touch()
    driver = user.start("grid", "run", user.write_grid(methods=["waits"], seeds=2, set=TINY))
    driver.wait_for_line("cannot use its GPU.* This run leaves it out")
    waiting_workers(user, driver, 2)
    (user.folder / "go").touch()
    assert driver.wait() == 0, driver.log.read_text()


def test_the_older_autoscaler_is_asked_too_and_a_gpu_without_cuda_is_refused(user, new_cluster):
    new_cluster({"CUDA_VISIBLE_DEVICES": "99"}, version=1, idle_seconds=300)
    grid = user.write_grid(methods=["source_only"], set=TINY)
    refusal = user.run("grid", "run", grid, exits=2).stderr
    assert "cannot use its GPU" in refusal and "resources: {gpus: 0}" in refusal
    assert not (user.workspace / "trials").exists()
