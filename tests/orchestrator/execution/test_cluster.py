"""A head and two nodes that share nothing but an S3 server and an MLflow server."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import dabench
from dabench.orchestrator.records.result import Result
from support.commands import PRETEND_GPUS, User, wait_until
from support.servers import MLflowServer, RayCluster, S3Server, mlflow_runs

pytestmark = pytest.mark.slow

GRID = {
    "methods": ["slow_dann", "slow_adda"],
    "seeds": 2,
    "set": {"steps": 400, "batch_size": 4},
}


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    server = MLflowServer(tmp_path_factory.mktemp("mlflow"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3):
    folder = tmp_path_factory.mktemp("cluster")
    cluster = RayCluster(folder, s3.variables)
    cluster.caches = {
        cluster.add_node(DABENCH_CACHE=folder / name, **PRETEND_GPUS): folder / name
        for name in ("a", "b")
    }
    yield cluster
    cluster.family.end()


@pytest.fixture
def user(tmp_path, cluster, s3, mlflow):
    variables = {
        "RAY_ADDRESS": cluster.address,
        "MLFLOW_TRACKING_URI": mlflow.uri,
        "DABENCH_WORKSPACE": f"s3://bucket/{tmp_path.name}",
    }
    someone = User(tmp_path, "s3://bucket/data", variables | s3.variables | cluster.variables)
    yield someone
    someone.leave()


@pytest.fixture(scope="module")
def on_a_laptop(tmp_path_factory, quickstart_data):
    user = User(tmp_path_factory.mktemp("laptop"), quickstart_data)
    user.run("grid", "run", user.write_grid(**GRID))
    return user


def assert_as_on_a_laptop(user, s3, mlflow, name, laptop):
    def table(file):
        with s3.files.open(f"bucket/{user.folder.name}/grids/{name}/{file}.parquet") as content:
            return pd.read_parquet(content)

    trials = table("trials")
    assert list(trials.weights_sha256) == list(laptop.table("trials").weights_sha256)
    columns = ["method", "selection", "mean", "stderr", "trial_ids"]
    pd.testing.assert_frame_equal(
        table("leaderboard")[columns], laptop.table("leaderboard")[columns]
    )
    runs = mlflow_runs(mlflow.uri, name)
    assert sorted(run.data.tags["trial_id"] for run, _ in runs) == sorted(trials.trial_id)
    assert all(run.info.status == "FINISHED" and len(curve) == 10 for run, curve in runs)
    return trials


def test_trials_land_on_both_nodes_each_with_its_gpu_share(user, cluster, s3, mlflow, on_a_laptop):
    done = user.run("grid", "run", user.write_grid("spread", **GRID, resources={"gpus": 1}))
    trials = assert_as_on_a_laptop(user, s3, mlflow, "spread", on_a_laptop)
    assert set(trials.node) == set(cluster.caches)
    assert set(trials.gpu_share) == {"1"}
    assert trials.groupby("node").gpu.nunique().max() == 2
    for cache in cluster.caches.values():
        assert len(list(cache.glob("**/pixels.bin"))) == 2

    user.run("leaderboard", "export", "-o", "out.csv")
    assert len(pd.read_csv(user.folder / "out.csv")) == 2
    kept = [
        *s3.files.cat(s3.files.find(f"bucket/{user.folder.name}")).values(),
        *(log.read_bytes() for log in user.folder.glob("cache/**/*.log")),
        (mlflow.folder / "mlflow.db").read_bytes(),
        (done.stdout + done.stderr).encode(),
    ]
    assert not any(s3.secret.encode() in content for content in kept)


def test_a_request_that_no_node_meets_says_what_the_nodes_have(user):
    driver = user.start("grid", "run", user.write_grid(**GRID, resources={"cpus": 3}))
    driver.wait_for_line("for a node with 3 CPUs.* have 2 CPUs and 2 GPUs")
    driver.press_ctrl_c()
    assert driver.wait() == 130


def test_a_node_that_cannot_reach_the_workspace_is_caught_before_training(user, cluster, s3):
    elsewhere = S3Server(user.folder)
    node = cluster.add_node(AWS_ENDPOINT_URL=elsewhere.url)
    try:
        refusal = user.run("grid", "run", user.write_grid(**GRID), exits=2).stderr
    finally:
        cluster.remove_node(node)
        elsewhere.family.end()
    assert "cannot see the workspace" in refusal
    assert not s3.files.exists(f"bucket/{user.folder.name}/trials")


@pytest.mark.parametrize(
    ("version", "cause"),
    [("0.0", "its dabench is 0.0"), (dabench.__version__, "is another build")],
    ids=["version", "rebuilt"],
)
def test_a_node_with_another_dabench_is_refused(user, cluster, version, cause):
    older = shutil.copytree(Path(dabench.__file__).parent, user.folder / "older" / "dabench")
    source = (older / "__init__.py").read_text()
    edited = re.sub('__version__ = ".*"', f'__version__ = "{version}"  # edited', source)
    (older / "__init__.py").write_text(edited)
    node = cluster.add_node(PYTHONPATH=older.parent)
    try:
        refusal = user.run("grid", "run", user.write_grid(**GRID), exits=2).stderr
    finally:
        cluster.remove_node(node)
    assert cause in refusal


def test_the_trials_of_a_removed_node_carry_on_elsewhere(user, cluster, s3, mlflow, on_a_laptop):
    driver = user.start("grid", "run", user.write_grid("lost", **GRID), "--checkpoint-every", 1)

    def a_trial_with_a_checkpoint():
        found = s3.files.glob(f"bucket/{user.folder.name}/trials/*/checkpoint-*")
        return found and found[0].rpartition("/")[0]

    trial = wait_until(a_trial_with_a_checkpoint, "a checkpoint")
    node = Result.from_json(s3.files.cat(f"{trial}/attempt.json")).provenance["node"]
    cluster.remove_node(node)
    assert driver.wait() == 0, driver.log.read_text()
    result = Result.from_json(s3.files.cat(f"{trial}/result.json"))
    assert result.starts[-1] > 0 and result.provenance["node"] != node
    trials = assert_as_on_a_laptop(user, s3, mlflow, "lost", on_a_laptop)
    assert set(trials.gpu_share) == {"1"}  # four trials had four GPUs
