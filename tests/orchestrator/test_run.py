"""`dabench grid run` on a real local Ray, with a real MLflow store."""

import errno
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from joblib import cpu_count

import dabench
from dabench.atomic import staged_beside
from dabench.errors import RunAborted
from dabench.orchestrator.workspace.name_clash import name_in_use, restore_record
from dabench.orchestrator.workspace.workspace import Workspace
from support.commands import DABENCH, User, wait_until
from support.servers import answers, free_port, mlflow_runs

GRID = {
    "methods": ["source_only", "dann", "raises", "explodes"],
    "seeds": 2,
    "set": {"steps": 6, "batch_size": 4, "eval_every": 2},
}


@pytest.fixture(scope="module")
def first(tmp_path_factory, quickstart_data):
    """Someone who has run the grid once."""
    user = User(tmp_path_factory.mktemp("first"), quickstart_data)
    user.temp = tmp_path_factory.mktemp("too-long-for-a-socket-" * 3)  # as SLURM's can be
    user.variables["TMPDIR"] = str(user.temp)
    driver = user.start("grid", "run", user.write_grid(**GRID))
    user.status = driver.wait()
    user.output = driver.log.read_text()
    yield user
    user.leave()


@pytest.fixture
def again(user, first):
    """The same, in a copy that a test may change."""
    shutil.copytree(first.workspace, user.workspace)
    user.write_grid(**GRID)
    return user


def written(user):
    return {path: path.stat().st_mtime_ns for path in user.workspace.glob("trials/*/*")}


@pytest.mark.slow
@pytest.mark.ci
def test_bad_trials_are_recorded_and_the_rest_are_ranked(first):
    assert first.status == 1, first.output
    assert "Traceback" not in first.output and "Another grid" not in first.output
    assert re.search(r"Running on 1 node with \d+ CPU.* Each trial gets 1 CPU", first.output)
    trials = first.table("trials").query("seed == 1").set_index("method")
    assert list(trials.status) == ["done", "done", "failed", "diverged"]
    assert trials.error["raises"] == "ValueError: a bad day"
    assert trials.error["explodes"] == "loss/class reached inf at step 3"
    assert re.search(r"dann +da +\d+\.\d ± \d+\.\d", first.output)
    assert re.search(r"raises +dg +2 failed", first.output)


@pytest.mark.slow
@pytest.mark.ci
def test_each_trial_is_one_mlflow_run_with_its_curve_and_scores(first):
    runs = mlflow_runs(f"sqlite:///{first.workspace}/mlflow.db", "grid")
    trials = first.table("trials").set_index("trial_id")
    assert sorted(run.data.tags["trial_id"] for run, _ in runs) == sorted(trials.index)
    for run, curve in runs:
        tags, trial = run.data.tags, trials.loc[run.data.tags["trial_id"]]
        assert (tags["suite"], tags["task"]) == ("quickstart", "upright:tilted")
        assert (tags["method"], tags["seed"]) == (trial.method, str(trial.seed))
        assert run.data.params["steps"] == "6"
        if trial.status == "done":
            assert (run.info.status, curve) == ("FINISHED", [2, 4, 6])
            assert run.data.metrics["final/last/accuracy"] == trial.last_score
        else:
            assert (run.info.status, tags["error"]) == ("FAILED", trial.error)


@pytest.mark.slow
@pytest.mark.ci
def test_nothing_is_left_outside_the_workspace(first):
    assert {path.name for path in first.folder.iterdir()} <= {
        *("dabench-runs", "grid.yaml", "cache"),
        *(family.log.name for family in first.started),
    }
    wait_until(lambda: not first.started[0].living(), "Ray's processes to end", 90)
    assert not list(first.temp.glob("dab*"))


@pytest.mark.slow
@pytest.mark.ci
def test_another_grid_of_finished_trials_needs_no_ray_and_gets_its_own_runs(again):
    before = written(again)
    again.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    done = again.run("grid", "run", "grid.yaml", "-m", "dann", "--name", "small")
    imported = re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE)
    assert "pandas" in imported and "ray" not in imported
    assert written(again) == before
    runs = mlflow_runs(f"sqlite:///{again.workspace}/mlflow.db", "small")
    assert [curve for _, curve in runs] == [[2, 4, 6]] * 2


@pytest.mark.slow
def test_one_more_seed_and_a_retry_train_only_those_trials(again):
    before = {path: when for path, when in written(again).items() if path.name == "result.json"}
    again.variables["MENDED"] = str(again.folder)
    done = again.run("grid", "run", "grid.yaml", "--seeds", 3, "--retry-failed", exits=1)
    assert "12 trials, 6 to train" in done.stderr
    assert before.items() <= written(again).items()
    assert again.table("trials").status.value_counts().to_dict() == {"done": 9, "diverged": 3}
    runs = mlflow_runs(f"sqlite:///{again.workspace}/mlflow.db", "grid")
    mended = [(r.info.status, curve) for r, curve in runs if r.data.tags["method"] == "raises"]
    assert mended == [("FINISHED", [2, 4, 6])] * 3


@pytest.mark.slow
@pytest.mark.ci
def test_the_plan_counts_what_is_left_and_estimates_its_time(again):
    plan = json.loads(
        again.call("grid", "plan", again.folder / "grid.yaml", "--seeds", 3, "--json")
    )
    assert (plan["trials"], plan["to_train"], plan["estimated"]) == (12, 4, 4)
    assert plan["seconds"] > 0


@pytest.mark.parametrize(
    ("number", "cause"), [(errno.ENOSPC, "is full"), (errno.EIO, "Cannot use")]
)
@pytest.mark.slow
@pytest.mark.ci
def test_storage_that_fails_while_the_tables_are_saved_aborts_the_run(
    again, monkeypatch, number, cause
):
    def fail(path):
        if path.suffix == ".parquet":
            raise OSError(number, os.strerror(number))
        return staged_beside(path)

    monkeypatch.setattr("dabench.atomic.staged_beside", fail)
    with pytest.raises(RunAborted, match=cause):  # which exits with 1
        dabench.run(again.folder / "grid.yaml", workspace=again.workspace, data_dir=again.data)


@pytest.mark.slow
@pytest.mark.ci
def test_two_grids_at_once_under_one_name_are_both_warned(again, capsys):
    workspace = Workspace(again.workspace)
    with name_in_use(workspace, "grid"):
        ours = workspace.grid("grid")
        assert not capsys.readouterr().err
        dabench.run(
            again.folder / "grid.yaml",
            methods="dann",
            workspace=again.workspace,
            data_dir=again.data,
        )
        assert "Another grid named grid is running" in capsys.readouterr().err
        restore_record(workspace, ours)
        assert "This one replaces its tables" in capsys.readouterr().err
    assert workspace.grid("grid") == ours


@pytest.mark.slow
@pytest.mark.ci
def test_status_and_trial_show_explain_a_failure(first):
    status = json.loads(first.call("grid", "status", "--json"))
    assert status["counts"] == {"done": 4, "failed": 2, "diverged": 2}
    failed = next(trial for trial in status["trials"] if trial["status"] == "failed")
    shown = first.call("trial", "show", failed["trial_id"][:8])
    assert "odd_methods.py" in shown and "a bad day" in shown and "loss/class" in shown


@pytest.mark.slow
@pytest.mark.ci
def test_the_export_holds_every_row(again):
    again.call("leaderboard", "export", "--selection", "last", "-o", again.folder / "out.csv")
    table = pd.read_csv(again.folder / "out.csv").set_index("method")
    scores = again.table("trials").groupby("method").last_score
    assert list(table.index) == GRID["methods"]
    assert table["mean"]["dann"] == pytest.approx(scores.mean()["dann"])
    assert table["stderr"]["dann"] == pytest.approx(scores.sem()["dann"])
    assert list(table.seeds) == [2, 2, 0, 0]


@pytest.mark.slow
@pytest.mark.ci
def test_a_newer_workspace_is_refused_by_name(again):
    (again.workspace / "workspace.json").write_text(json.dumps({"format": 99}))
    refusal = again.run("leaderboard", "show", exits=2).stderr
    assert str(again.workspace) in refusal and "format 99" in refusal


@pytest.mark.slow
def test_the_ui_serves_the_runs_on_loopback(again):
    port = free_port()
    server = again.start("ui", "--port", port)
    server.wait_for_line("http://")
    assert answers(f"http://127.0.0.1:{port}/health")
    assert len(mlflow_runs(f"http://127.0.0.1:{port}", "grid")) == 8
    listening = [c for p in server.living() for c in p.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    press_ctrl_c_and_see_it_end(server)
    starting = again.start("ui", "--port", free_port())
    starting.wait_for(lambda: len(starting.living()) > 1, "the server's process")
    press_ctrl_c_and_see_it_end(starting)


def press_ctrl_c_and_see_it_end(command):
    command.press_ctrl_c()
    assert command.wait() == 130 and "Traceback" not in command.log.read_text()
    wait_until(lambda: not command.living(), "its processes to end")


@pytest.mark.slow
@pytest.mark.ci
def test_a_local_run_tries_no_address_but_loopback(user):
    isolated = ["unshare", "--map-root-user", "--net"]
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    if not tools or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs ip, strace and a network namespace")
    grid = user.write_grid(methods=["dann"], set={"steps": 4})
    switches = "MLFLOW_", "RAY_", "PYTEST_CURRENT_TEST", "CI"
    subprocess.run(
        [
            *(*isolated, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
            *("strace", "-f", "--seccomp-bpf", "-o", "trace"),
            *("-e", "trace=execve,bind,listen,connect,sendto,sendmsg,sendmmsg", "-s", "200"),
            *(*DABENCH, "grid", "run", grid),
        ],
        cwd=user.folder,
        env={key: value for key, value in user.environment.items() if not key.startswith(switches)},
        check=True,
    )
    trace = (user.folder / "trace").read_text()
    assert "raylet" in trace and "default_worker.py" in trace
    # An older Ray looks for free ports by binding them. It must not go on to listen there.
    calls = "\n".join(sorted(trace.splitlines(), key=lambda line: line.split()[0]))
    trace = re.sub(r'(\d+) +bind\((\d+),.*"0\.0\.0\.0".*\n(?!\1 +listen\(\2,)', "", calls)
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))
    assert "127.0.0.1" in {address.removeprefix("::ffff:") for address in addresses}
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in trace


@pytest.mark.slow
def test_a_search_stops_weak_samples_and_never_reuses_them_as_full_ones(user):
    search = {"samples": 3, "space": {"lr": {"log_uniform": [1e-9, 1e-8]}}, "early_stopping": True}
    keys = {"methods": ["source_only"], "set": {"steps": 40, "batch_size": 16}}
    keys["resources"] = {"cpus": cpu_count()}  # one at a time, so the default sets the pace
    user.run("grid", "run", user.write_grid(**keys, search=search))
    trials = user.table("trials")
    assert list(trials.status) == ["done"] + ["stopped"] * 2
    assert (trials.steps[1:] <= 20).all() and trials.last_score[1:].isna().all()
    assert not list(user.workspace.glob("trials/*/checkpoint-*"))
    assert user.ask("grid", "plan", "grid.yaml")["to_train"] == 0
    user.write_grid(**keys, search=search | {"early_stopping": False})
    assert user.ask("grid", "plan", "grid.yaml")["to_train"] == 2
