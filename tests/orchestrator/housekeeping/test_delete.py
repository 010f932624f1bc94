import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

import dabench
from dabench.errors import InputError, RunAborted
from dabench.orchestrator import run as runner
from dabench.orchestrator.housekeeping.bundle.checked import read_trial
from dabench.orchestrator.housekeeping.deletion import Deletion
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.spec import weights_fingerprint
from dabench.orchestrator.tracking.client import open_client
from dabench.orchestrator.workspace import claims
from dabench.orchestrator.workspace.storage import Folder
from dabench.orchestrator.workspace.workspace import Workspace
from support.in_process import COMMANDS, command
from support.lab import TINY, contents, scores, trial_of


def delete(workspace, *arguments):
    return command("grid", "delete", *arguments, "--yes", "--workspace", workspace).output


def listed(workspace):
    shown = command("grid", "list", "--json", "--workspace", workspace).stdout
    return {grid["name"]: grid for grid in json.loads(shown)}


def size(workspace):
    return sum(len(content) for name, content in contents(workspace).items() if "/" in name)


def add_shared_parts(workspace, trial_id, number):
    """Makes a trial use a stage, as a run on Ray does."""
    stage = f"{'abcdefg'[number] * 16}-cpu1"
    result = replace(workspace.result(trial_id), source_stage=stage)
    workspace.folder.write(f"trials/{trial_id}/result.json", result.to_json())
    for suffix in "2", "done":
        workspace.folder.write(f"stages/{stage}.{suffix}", b"stage")


@pytest.fixture
def lab(lab):
    add_shared_parts(lab, trial_of(lab, "paper", "mine"), 0)
    add_shared_parts(lab, trial_of(lab, "paper", "source_only"), 1)
    for name in "paper", "base":
        lab.folder.write(f"logs/{name}.log", b"printed")
    return lab


def test_deleting_a_grid_frees_what_it_alone_uses_and_what_the_list_promised(lab):
    before, base, paper = size(lab), scores(lab, "base"), listed(lab)["paper"]
    assert (paper["state"], paper["trials"], paper["finished"]) == ("done", 4, 4)
    assert "use 1 trial, which will stay" in delete(lab, "paper")
    assert before - size(lab) == paper["own_bytes"] < paper["bytes"]
    assert scores(lab, None) == base  # it has become the default grid
    assert len(lab.folder.names("trials")) == 3
    assert [lab.folder.names(name) for name in ("plugins", "logs", "grids", "stages")] == [
        [], ["base.log"], ["base"], [f"{'b' * 16}-cpu1.2", f"{'b' * 16}-cpu1.done"],
    ]  # fmt: skip


@pytest.mark.parametrize("arguments", [["--unlisted"], ["paper"], ["paper", "--weights"]])
def test_what_kills_left_half_written_is_counted_and_freed(lab, arguments):
    delete(lab, "--unlisted")
    places = "", "stages", "backbones", "plugins", "grids/paper"
    files = [Path(str(lab), place, f".{'0' * 32}.part") for place in places]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(bytes(1000))
    assert "No grid uses 5.0 kB" in command("grid", "list", "--workspace", lab).output
    with claims.using(lab, "other") as claim:  # it may be their writer
        claim.need(["other"], [])
        assert "nothing to delete" in delete(lab, "--unlisted")
    assert re.search(r"half-written files +5 +5\.0 kB", delete(lab, *arguments))
    assert not any(file.exists() for file in files)


def test_a_trial_that_left_its_grid_goes_only_on_request(lab):
    delete(lab, "paper", "base")
    [left] = lab.folder.names("trials")
    assert lab.spec(left).method == "coral"
    assert "includes 1 trial that" in command("grid", "list", "--workspace", lab).stderr
    delete(lab, "--unlisted")
    assert list(contents(lab)) == ["workspace.json"]


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_without_a_yes_nothing_is_deleted(lab, answer):
    before = contents(lab)
    done = CliRunner().invoke(
        COMMANDS, ["grid", "delete", "paper", "--workspace", str(lab)], answer
    )
    assert "plugin texts" in done.stdout and "Nothing was deleted" in str(done.exception)
    assert contents(lab) == before


def test_without_weights_the_scores_stay_and_predict_says_what_happened(lab):
    before, own, shared = scores(lab, "paper"), *(
        trial_of(lab, "base", method) for method in ("dann", "source_only")
    )  # fmt: skip
    base, stored = scores(lab, "base"), lab.result(own)
    delete(lab, "base", "--weights")
    assert (scores(lab, "paper"), scores(lab, "base")) == (before, base)
    assert replace(lab.result(own), files=stored.files) == stored
    assert not [name for name in lab.folder.names(f"trials/{own}") if "weights" in name]
    with pytest.raises(InputError, match=r"grid delete --weights.*grid import.*run its grid again"):
        dabench.load_model(own, workspace=str(lab))
    assert dabench.load_model(shared, workspace=str(lab)).classes
    assert "nothing to delete" in delete(lab, "base", "--weights")


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_kill_at_any_moment_damages_nothing_and_the_same_command_finishes(
    lab, tmp_path, monkeypatch, weights_only
):
    monkeypatch.setattr(os, "fsync", lambda file: None)  # it only costs time here
    remove, endings = Folder.remove, []
    for allowed in count():
        copy, calls = Workspace(shutil.copytree(str(lab), tmp_path / "copy")), count()

        def remove_or_die(folder, name):
            if not name.startswith(".locks") and next(calls) == allowed:  # noqa: B023
                raise KeyboardInterrupt
            remove(folder, name)

        monkeypatch.setattr(Folder, "remove", remove_or_die)
        try:
            Deletion(copy, ["paper"], weights_only=weights_only).carry_out()
            break
        except KeyboardInterrupt:
            for trial_id in copy.folder.names("trials"):
                read_trial(copy, trial_id)
        Deletion(copy, ["paper"], weights_only=weights_only).carry_out()
        endings.append(set(contents(copy)))
        shutil.rmtree(str(copy))
    assert len(endings) > 4 and all(ending == set(contents(copy)) for ending in endings)


def test_what_a_running_grid_needs_stays(lab):
    needed = trial_of(lab, "paper", "mine")
    with claims.using(lab, "next") as claim:
        assert listed(lab)["next"]["state"] == "starting"
        with pytest.raises(InputError, match="next is starting"):
            delete(lab, "paper")
        claim.need(["next"], [f"trials/{needed}"])
        with pytest.raises(InputError, match="next is running"):
            delete(lab, "next")
        delete(lab, "paper", "--unlisted")
    assert read_trial(lab, needed).files and lab.folder.names("plugins")
    assert len(lab.folder.names("trials")) == 3 and len(lab.folder.names("stages")) == 4


def test_a_run_claims_its_trials_before_it_counts_on_them(lab, quickstart_data, monkeypatch):
    """The deletion comes when the run has found its trial done, and has stored no record yet."""

    def delete_and_stop(workspace, plugins):
        delete(lab, "paper", "base")
        raise RunAborted

    monkeypatch.setattr(runner, "save_plugins", delete_and_stop)
    needed, places = (
        trial_of(lab, "base", "dann"),
        {"workspace": str(lab), "data_dir": quickstart_data},
    )
    with pytest.raises(RunAborted):
        dabench.run(methods="dann", datasets="quickstart", set=TINY, **places)
    assert lab.grid_names() == [] and read_trial(lab, needed).result.status == "done"
    assert lab.folder.names(".locks") == []


def test_a_claim_from_another_machine_holds_until_it_falls_silent(lab, monkeypatch):
    with claims.using(lab, "paper") as claim:
        claim.need(["paper"], [])
        [file] = Path(str(lab)).glob(".locks/*.claim")
        os.utime(file, (long_ago := time.time() - 70, long_ago))
        assert listed(lab)["paper"]["state"] == "running"  # suspended, on this machine
        monkeypatch.setattr(socket, "gethostname", lambda: "another machine")
        assert listed(lab)["paper"]["state"] == "done"
        file.touch()
        with pytest.raises(InputError, match="paper is running"):
            delete(lab, "paper")


def test_a_grid_that_starts_during_a_deletion_waits(lab, monkeypatch):
    monkeypatch.setattr(claims, "LOOK_EVERY", 0.01)

    def start():
        with claims.using(lab, "next"):
            pass

    with claims.deleting(lab):
        (starter := threading.Thread(target=start)).start()
        starter.join(0.3)
        assert starter.is_alive()
    starter.join(60)
    assert not starter.is_alive()


def test_a_grid_that_starts_while_the_question_is_open_stops_the_deletion(lab):
    deletion, before = Deletion(lab, ["paper"]), contents(lab)
    with claims.using(lab, "next") as claim, pytest.raises(InputError, match="has changed"):
        claim.need(["next"], [f"trials/{trial_of(lab, 'paper', 'mine')}"])
        deletion.carry_out()
    assert contents(lab) == before


def test_a_damaged_grid_blocks_other_deletions_and_loses_no_trial(lab):
    lab.folder.write("grids/base/grid.json", b"{")
    assert listed(lab)["base"]["state"] == "damaged"
    for arguments in "paper", "--unlisted":
        with pytest.raises(InputError, match="not known which trials base uses"):
            delete(lab, arguments)
    delete(lab, "base")
    assert lab.grid_names() == ["paper"] and len(lab.folder.names("trials")) == 6


def test_a_linked_trial_and_a_users_own_files_are_not_deleted(lab, tmp_path):
    folder = Path(str(lab), "trials", trial_of(lab, "paper", "mine"))
    folder.symlink_to(elsewhere := folder.rename(tmp_path / "elsewhere"))
    lab.folder.write("grids/paper/notes.txt", b"mine")
    before = sorted(elsewhere.iterdir())
    delete(lab, "paper")
    assert sorted(elsewhere.iterdir()) == before and not folder.is_symlink()
    assert lab.folder.names("grids/paper") == ["notes.txt"] and lab.grid_names() == ["base"]


@pytest.mark.slow
def test_the_experiment_and_its_models_go_and_other_experiments_stay(lab):
    from mlflow.entities import ViewType

    for name in "paper", "base":
        command("sync", name, "--workspace", lab)
    client = open_client(lab, None)
    base, paper = (client.get_experiment_by_name(n).experiment_id for n in ("base", "paper"))
    client.delete_run(client.search_runs([base])[0].info.run_id)
    model = client.create_logged_model(paper, "model")
    client.log_model_artifact(model.model_id, __file__)
    said = delete(lab, "paper")
    assert "models that you logged" in said and "Warning" not in said
    assert client.get_experiment_by_name("paper") is None
    assert lab.folder.names("mlartifacts") == []
    assert len(client.search_runs([base], run_view_type=ViewType.ALL)) == 2


def test_a_frozen_backbone_stays_until_the_last_weights_that_need_it_go(lab, tmp_path):
    content = b"pretrained"
    fingerprint = weights_fingerprint(content)
    lab.save_backbone(fingerprint, lambda: content)
    for seed, name in enumerate(["one", "two"]):
        entry = lab.grid("base").entries[0]
        trial, hparams = read_trial(lab, entry.trial_id), entry.hparams | {"weights": fingerprint}
        lab.save_spec(spec := replace(trial.spec, hparams=hparams, seed=seed))
        lab.finish(spec.id, replace(trial.result, needs_backbone=True), trial.files)
        entries = [replace(entry, trial_id=spec.id, hparams=hparams, seed=seed)]
        lab.save_grid(GridRecord(name, "last", entries))
    command("grid", "import", lab, "one", "--workspace", tmp_path / "copy")
    assert Workspace(tmp_path / "copy").backbone(fingerprint) == content
    delete(lab, "one", "--unlisted")
    assert lab.backbone(fingerprint) == content
    assert "frozen backbones" in delete(lab, "two", "--weights")
    assert lab.folder.names("backbones") == []


KILLED_DELETION = """
import os, signal, sys
from dabench.orchestrator.housekeeping.deletion import Deletion
from dabench.orchestrator.workspace.workspace import Folder, Workspace
Folder.remove_empty_folders = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
Deletion(Workspace(sys.argv[1]), ["paper"]).carry_out()
"""


@pytest.mark.slow
def test_the_claim_of_a_killed_command_holds_nobody_up_on_its_machine(lab):
    assert subprocess.run([sys.executable, "-c", KILLED_DELETION, str(lab)]).returncode == -9
    assert lab.folder.names(".locks") and listed(lab)["paper"]["state"] == "stopped"
    delete(lab, "paper")
    assert lab.grid_names() == ["base"] and lab.folder.names(".locks") == []


def test_a_deletion_that_was_suspended_for_long_does_not_go_on(lab, monkeypatch):
    with claims.deleting(lab) as claim:
        claim.check()
        monkeypatch.setattr(time, "time", lambda later=time.time() + 45: later)  # noqa: B008
        claim.write(b"")
        with pytest.raises(RunAborted, match="held up"):
            claim.check()
