"""Whatever happens to a local run, it ends as an undisturbed one does."""

import fcntl
import os
import re
import shutil
import signal
import tempfile
import termios
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

from dabench.orchestrator.execution.ray.session import LONGEST_LOG
from dabench.orchestrator.workspace.workspace import Workspace
from support.commands import User, wait_until
from support.servers import MLflowServer, mlflow_runs

pytestmark = pytest.mark.slow

STEPS = 300
GRID = {
    "methods": ["slow_dann", "slow_adda", "dsn"],
    "set": {"steps": STEPS, "dsn.steps": 10, "batch_size": 4},
}
RUN = "grid", "run", "grid.yaml", "--checkpoint-every", 0.3


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, quickstart_data):
    user = User(tmp_path_factory.mktemp("undisturbed"), quickstart_data)
    user.run("grid", "run", user.write_grid(**GRID))
    return user


@pytest.fixture(autouse=True)
def grid(user):
    user.write_grid(**GRID)


def trial_of(method, undisturbed):
    return undisturbed.table("trials").set_index("method").trial_id[method]


def checkpoints(user, trial_id):
    return sorted((user.workspace / "trials" / trial_id).glob("checkpoint-*"))


def step_of(checkpoint):
    return int(checkpoint.name.removeprefix("checkpoint-"))


def reach(user, trial_id, step):
    def saved():
        return any(step_of(path) >= step for path in checkpoints(user, trial_id))

    wait_until(saved, f"a checkpoint past step {step}")


def starts(user, trial_id):
    return Workspace(user.workspace).result(trial_id).starts


def assert_as_undisturbed(user, undisturbed, uri=None):
    columns = ["trial_id", "status", "weights_sha256"]
    pd.testing.assert_frame_equal(
        user.table("trials")[columns], undisturbed.table("trials")[columns]
    )
    ours, theirs = (
        someone.table("leaderboard").filter(regex="^(?!.*seconds)")
        for someone in (user, undisturbed)
    )
    pd.testing.assert_frame_equal(ours, theirs)

    def runs(uri):
        found = mlflow_runs(uri, "grid")
        return sorted((run.data.tags["trial_id"], run.info.status, curve) for run, curve in found)

    expected = runs(f"sqlite:///{undisturbed.workspace}/mlflow.db")
    assert [(state, len(curve)) for _, state, curve in expected] == [("FINISHED", 10)] * 3
    assert runs(uri or f"sqlite:///{user.workspace}/mlflow.db") == expected
    assert not list(user.workspace.glob("trials/*/checkpoint-*"))
    for family in user.started:
        wait_until(lambda family=family: not family.living(), "Ray's processes to end", 90)


@pytest.mark.ci
def test_workers_killed_in_addas_two_stages_carry_on(user, undisturbed):
    adda = trial_of("slow_adda", undisturbed)
    driver = user.start(*RUN)
    for step, number in (20, signal.SIGTERM), (STEPS // 2 + 10, signal.SIGKILL):
        reach(user, adda, step)
        for worker in driver.workers():
            worker.send_signal(number)
    assert driver.wait() == 0
    first, second, third = starts(user, adda)
    assert first == 0 and 20 <= second < STEPS // 2 < third
    assert_as_undisturbed(user, undisturbed)


@pytest.mark.ci
def test_a_killed_driver_is_followed_at_once_by_the_same_command(user, undisturbed):
    dann = trial_of("slow_dann", undisturbed)
    driver = user.start(*RUN)
    reach(user, dann, 50)
    driver.send(signal.SIGKILL)
    assert driver.wait() == -signal.SIGKILL
    user.run(*RUN)
    assert starts(user, dann)[-1] >= 50
    assert_as_undisturbed(user, undisturbed)


def test_ctrl_c_and_sigterm_stop_a_grid_that_then_survives_a_cut_checkpoint(user, undisturbed):
    dann = trial_of("slow_dann", undisturbed)
    driver = user.start(*RUN)
    reach(user, dann, 30)
    assert user.ask("grid", "status")["counts"]["running"] >= 1
    driver.press_ctrl_c()
    assert driver.wait() == 130
    assert "Traceback" not in driver.log.read_text()
    assert user.table("trials").set_index("trial_id").status[dann] == "stopped"
    assert user.table("leaderboard").query("method == 'slow_dann'")["mean"].isna().all()

    stopped_at = step_of(checkpoints(user, dann)[-1])
    driver = user.start(*RUN)
    reach(user, dann, stopped_at + 20)
    driver.send(signal.SIGTERM)
    assert driver.wait() == 130

    *_, whole, cut = checkpoints(user, dann)
    cut.write_bytes(cut.read_bytes()[:-1000])
    user.run(*RUN)
    assert starts(user, dann) == [0, stopped_at, step_of(whole)]
    assert_as_undisturbed(user, undisturbed)


def test_training_goes_on_while_mlflow_is_down_and_sync_fills_the_gap(user, undisturbed, request):
    server = MLflowServer(user.folder)
    server.start()
    request.addfinalizer(server.stop)
    user.variables["MLFLOW_TRACKING_URI"] = server.uri
    driver = user.start(*RUN)

    def a_curve_is_growing():
        time.sleep(0.3)
        runs = mlflow_runs(server.uri, "grid")
        return any(run.info.status == "RUNNING" and curve for run, curve in runs)

    wait_until(a_curve_is_growing, "a live curve")
    server.stop()
    assert driver.wait() == 0
    assert "dabench sync grid" in driver.log.read_text()
    user.run("sync", exits=1)

    server.start()
    user.run("sync")
    assert_as_undisturbed(user, undisturbed, server.uri)
    [attached] = user.folder.glob("mlartifacts/**/leaderboard.csv")
    assert set(pd.read_csv(attached).method) == set(GRID["methods"])


def test_two_overlapping_grids_share_a_workspace(user, undisturbed):
    other = user.write_grid("other", **GRID | {"methods": ["slow_dann", "source_only"]})
    drivers = [user.start(*RUN), user.start("grid", "run", other, "--checkpoint-every", 0.3)]
    assert [driver.wait() for driver in drivers] == [0, 0]
    assert_as_undisturbed(user, undisturbed)
    assert list(user.table("trials", "other").status) == ["done", "done"]
    assert len(mlflow_runs(f"sqlite:///{user.workspace}/mlflow.db", "other")) == 2


def test_a_worker_that_always_crashes_is_given_up_on(user):
    user.write_grid(methods=["segfaults", "source_only"], set={"steps": 4})
    user.run(*RUN, exits=1)
    trials = user.table("trials").set_index("method")
    assert trials.status.to_dict() == {"segfaults": "failed", "source_only": "done"}
    log = user.workspace / "logs" / "grid.log"
    assert "died 6 times" in trials.error["segfaults"] and str(log) in trials.error["segfaults"]
    assert re.search(r'odd_methods.py", line \d+ in losses', log.read_text())


def test_one_broken_worker_fails_no_trial(user):
    user.variables["SIGNALS"] = str(user.folder)
    user.write_grid(methods=["breaks_one_worker"], seeds=10, set={"steps": 4, "batch_size": 4})
    user.run(*RUN)
    trials = user.table("trials")
    assert list(trials.status) == ["done"] * 10
    assert sorted(len(starts(user, trial_id)) for trial_id in trials.trial_id) == [1] * 9 + [2]


def test_a_plugin_that_prints_megabytes_fills_neither_the_screen_nor_the_disk(user):
    user.write_grid(methods=["chatty"], set={"steps": 6, "batch_size": 4})
    done = user.run(*RUN)
    assert len(done.stdout + done.stderr) < 2000
    assert 10**6 < (user.workspace / "logs" / "grid.log").stat().st_size < 1.01 * LONGEST_LOG


def test_closing_the_terminal_ends_a_run_in_good_order(user):
    temp = Path(tempfile.mkdtemp(dir="/tmp"))  # short enough for Ray to use it
    user.variables |= {"SIGNALS": str(user.folder), "TMPDIR": str(temp), "TERM": "xterm"}
    user.write_grid(methods=["waits"], set={"steps": 4, "batch_size": 4})
    window, terminal = os.openpty()
    driver = user.start(
        *RUN,
        **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(terminal)
    while not list(user.folder.glob("waiting-*")):
        os.read(window, 2**16)
    driver.process.suspend()  # so that it meets a dead terminal and two signals at once
    os.close(window)
    os.killpg(driver.process.pid, signal.SIGHUP)  # as the shell does
    driver.process.resume()

    assert driver.wait() == 130
    assert list(user.table("trials").status) == ["stopped"]
    [(run, _)] = mlflow_runs(f"sqlite:///{user.workspace}/mlflow.db", "grid")
    assert run.info.status == "KILLED"
    wait_until(lambda: not driver.living(), "Ray's processes to end", 90)
    assert not list(temp.glob("dab*"))
    shutil.rmtree(temp)


def test_a_start_of_ray_that_times_out_is_tried_again(user):
    user.write_grid(methods=["source_only"], set={"steps": 4})
    driver = user.start(*RUN)

    def raylet():
        with suppress(psutil.Error):
            return next((p for p in driver.process.children() if p.name() == "raylet"), None)

    wait_until(raylet, "Ray's node process").kill()  # as it ends itself on a busy machine
    assert driver.wait() == 0, driver.log.read_text()
    assert "timed out during startup" in (user.workspace / "logs" / "grid.log").read_text()
