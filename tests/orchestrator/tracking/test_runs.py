"""MLflow's runs follow the workspace."""

import shutil
from dataclasses import replace

import pytest

from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.tracking.client import open_client
from dabench.orchestrator.tracking.ui import grid_links
from dabench.orchestrator.workspace.workspace import Workspace
from support.in_process import command
from support.made_up import MadeUpGrid


def synced(folder, experiment="made-up"):
    """The client, and the experiment's runs by name."""
    command("sync", "--workspace", folder)
    client = open_client(Workspace(folder), None)
    found = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    by_name = {run.info.run_name: run for run in found}
    assert len(by_name) == len(found)
    return client, by_name


def only_run(folder):
    """Its id, its curve and its final scores."""
    client, by_name = synced(folder)
    [run_id] = (run.info.run_id for run in by_name.values())
    names = "accuracy/target", "final/last/accuracy"
    return run_id, *([p.value for p in client.get_metric_history(run_id, name)] for name in names)


def training(status, accuracies, began):
    history = [
        Evaluation(step, True, 90.0, {"accuracy": accuracy}, {}, time=began + step)
        for step, accuracy in enumerate(accuracies, 1)
    ]
    return Result(status, len(history), history, updated=began + len(history))


@pytest.mark.parametrize("earlier", ["done", "diverged", "stopped"])
def test_a_trial_that_is_deleted_and_trained_again_shows_only_its_new_curve(runs, earlier):
    grid = MadeUpGrid(runs).row("dann", ["pending"]).save()
    workspace, trial_id = grid.workspace, grid.entries[0].trial_id
    workspace.save_attempt(trial_id, training(earlier, [10, 20], began=100))
    assert only_run(runs)[1] == [10, 20]
    shutil.rmtree(runs / "trials" / trial_id)
    workspace.finish(trial_id, training("done", [30, 40], began=200), {})
    run_id, curve, final = only_run(runs)
    assert (curve, final) == ([30, 40], [40])
    assert only_run(runs) == (run_id, curve, final)


def test_a_resumed_trial_keeps_its_run(runs):
    grid = MadeUpGrid(runs).row("dann", ["pending"]).save()
    workspace, trial_id = grid.workspace, grid.entries[0].trial_id
    workspace.save_attempt(trial_id, training("stopped", [10], began=100))
    run_id, _, _ = only_run(runs)
    workspace.finish(trial_id, replace(training("done", [10, 20], began=100), updated=900), {})
    assert only_run(runs) == (run_id, [10, 20], [20])


def test_runs_that_leave_the_grid_are_marked_until_they_come_back(runs):
    def marks():
        found = synced(runs)[1].items()
        return {n: (r.data.params.get("lr"), r.data.tags.get("in_grid")) for n, r in found}

    name = "seed 0 dann on digits/mnist:usps"
    first = MadeUpGrid(runs).row("dann", [70], lr=0.1).save()
    client, by_name = synced(runs)
    client.create_run(by_name[name].info.experiment_id, run_name="my own")
    own = {"my own": (None, None)}
    MadeUpGrid(runs).row("dann", [80], lr=0.2).save()
    assert marks() == own | {f"[left] {name}": ("0.1", "false"), name: ("0.2", "true")}
    first.save()
    assert marks() == own | {name: ("0.1", "true"), f"[left] {name}": ("0.2", "false")}


def test_the_names_of_seeds_and_samples_differ_early(runs):
    grid = MadeUpGrid(runs).row("source_only", [70, 71], variant="a long variant")
    grid.row("source_only", [72], variant="a long variant", sample=1, lr=0.5).save()
    assert sorted(name[:21] for name in synced(runs)[1]) == [
        "seed 0 source_only #1",
        "seed 0 source_only (a",
        "seed 1 source_only (a",
    ]


def test_the_names_of_tasks_differ_early(runs):
    grid = MadeUpGrid(runs)
    for task in "office31/amazon:webcam", "office31/amazon:dslr", "digits/mnist:mnist_m":
        grid.row("dann", [70], task).save()
    assert sorted(synced(runs)[1]) == [
        "a:d seed 0 dann on office31/amazon:dslr",
        "a:w seed 0 dann on office31/amazon:webcam",
        "mnist:mnist_m seed 0 dann on digits/mnist:mnist_m",
    ]


def test_a_prefix_goes_before_the_name_of_the_experiment(runs, monkeypatch):
    monkeypatch.setenv("DABENCH_EXPERIMENT_PREFIX", "/Users/me/")
    MadeUpGrid(runs).row("dann", [70]).save()
    assert len(synced(runs, "/Users/me/made-up")[1]) == 1


def test_the_ui_links_to_the_runs_of_each_grid(runs):
    MadeUpGrid(runs).row("dann", [70]).save()
    [run] = synced(runs)[1].values()
    MadeUpGrid(runs, "other").row("dann", [70]).save()
    page = f"#/experiments/{run.info.experiment_id}/runs?workflowType=machine_learning"
    assert grid_links(Workspace(runs), "http://here") == [
        f"made-up: http://here/{page}",
        "other: not in this store. To add it: dabench sync other",
    ]


def test_artifacts_follow_a_moved_workspace(runs, tmp_path):
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    MadeUpGrid(runs).row("dann", [70]).save()
    client, by_name = synced(runs)
    [info] = (run.info for run in by_name.values())
    get_artifact_repository(info.artifact_uri).log_artifact(__file__)
    model_id = client.create_logged_model(info.experiment_id).model_id

    moved = runs.rename(tmp_path / "moved here")
    client, _ = synced(moved)
    assert [file.path for file in client.list_artifacts(info.run_id)] == ["test_runs.py"]
    new_model = client.create_logged_model(info.experiment_id)
    for model in client.get_logged_model(model_id), new_model:
        assert model.artifact_location.startswith(moved.as_uri())
    assert not runs.exists()
