import os
import resource
import shutil
import subprocess
import sys
import time

import pytest

from dabench.errors import InputError
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.storage import Folder, StorageError
from dabench.orchestrator.workspace.workspace import Workspace
from support.racing import assert_that_the_first_wins_whole


def test_of_many_workers_that_finish_one_trial_the_first_wins_whole(tmp_path):
    assert_that_the_first_wins_whole(Workspace(tmp_path))


def test_a_lingering_worker_cannot_undo_a_result(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.finish("trial", Result("done", steps=9), {})
    workspace.save_attempt("trial", Result("failed"))
    workspace.finish("trial", Result("diverged"), {})
    assert (workspace.result("trial").status, workspace.result("trial").steps) == ("done", 9)


@pytest.mark.parametrize(("worker", "reader"), [(0, 0), (-600, 0), (600, 0), (0, 600), (0, -600)])
def test_a_trial_that_has_gone_silent_counts_as_stopped_whatever_the_clocks_say(
    worker, reader, tmp_path, monkeypatch
):
    workspace, now = Workspace(tmp_path), time.time()
    for name in "old", "new":
        workspace.save_attempt(name, Result("running", updated=now + worker))
    os.utime(tmp_path / "trials/old/attempt.json", (now - 70, now - 70))
    monkeypatch.setattr(time, "time", lambda: now + reader)
    states = [result.status for result in workspace.results(["old", "new", "other"]).values()]
    assert states == ["stopped", "running", "pending"]


def test_a_run_removes_the_half_written_weights_that_no_one_is_writing(tmp_path):
    (folder := tmp_path / "_weights" / "0123").mkdir(parents=True)
    files = [folder / name for name in (f".{'a' * 32}.part", f".{'b' * 32}.part", "whole")]
    for file, hours in zip(files, (2, 0, 2), strict=True):
        file.touch()
        os.utime(file, (time.time() - 3600 * hours,) * 2)
    DataFolder(tmp_path).remove_abandoned()
    assert [file.exists() for file in files] == [False, True, True]


def test_a_write_that_fails_half_way_leaves_the_old_file(tmp_path):
    folder = Folder(tmp_path)
    folder.write("file", b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(StorageError):
            folder.write("file", bytes(2**21))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (folder.names(), folder.read("file")) == (["file"], b"old")


@pytest.mark.slow
def test_a_full_disk_ends_the_run_and_says_what_to_change(user):
    isolated = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    user.workspace.mkdir()
    grid = user.write_grid(methods=["dann"], seeds=20, set={"steps": 4})
    done = subprocess.run(
        [
            *(*isolated, "sh", "-c", 'mount -t tmpfs -o size=2m none dabench-runs && exec "$@"'),
            *("sh", sys.executable, "-m", "dabench", "grid", "run", grid, "--ignore-disk"),
        ],
        cwd=user.folder,
        env=user.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert "is full. Free some space" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("uri", ["s3://key:hunter2@bucket/runs", "s3://bucket/runs?token=hunter2"])
def test_credentials_in_a_uri_are_refused_and_not_repeated(uri):
    with pytest.raises(InputError, match="Keep credentials out") as refusal:
        Folder(uri)
    assert "hunter2" not in str(refusal.value)
