"""What a user stored with the first release opens in this one.

`format-1.tar.gz` is never made anew. It holds drawn shapes, their prepared data, and the workspace
of `dabench grid run shapes.yaml`, interrupted with one trial done and one at a checkpoint.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import dabench
from dabench.datasets.files.archives import unpack
from dabench.orchestrator.execution.checkpoints import Checkpoints
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training
from dabench.orchestrator.workspace.workspace import Workspace
from support.in_process import command
from support.servers import mlflow_runs

DONE, STOPPED = "cuyw4opglwsraz23", "jtk6ojk3jqqygjfw"


@pytest.fixture
def stored(tmp_path):
    unpack(Path(__file__).with_name("format-1.tar.gz"), tmp_path)
    return tmp_path


def test_its_tables_keep_their_columns_and_values(stored):
    rebuilt = {
        "trials": dabench.trials(workspace=stored / "runs"),
        "leaderboard": dabench.leaderboard(workspace=stored / "runs"),
    }
    for name, now in rebuilt.items():
        then = pd.read_parquet(stored / f"runs/grids/shapes/{name}.parquet")
        then = then.query("selection == 'source_val'") if name == "leaderboard" else then
        assert len(then) >= 2
        assert now[then.columns].to_csv(index=False) == then.to_csv(index=False)


def test_its_model_gives_the_answers_that_it_gave(stored):
    model = dabench.load_model(DONE, workspace=stored / "runs")
    found = dabench.predict(model, [stored / f"images/dim/{c}/0.png" for c in ("bar", "disc")])
    assert list(found.label) == ["bar", "disc"]
    assert list(found.confidence) == pytest.approx([0.999375, 0.999995], abs=1e-5)


def test_its_stopped_trial_carries_on_with_its_prepared_data(stored):
    workspace, hardware = Workspace(stored / "runs"), Hardware()
    with hardware.configured(deterministic=False):
        training = Training(workspace.spec(STOPPED), stored / "data", hardware)
        Checkpoints(workspace.folder, STOPPED).restore(training)
        assert next(training.run()) == 1679
        training.evaluate()
    assert training.history[-1].source_val == 100


def test_the_plan_has_only_its_stopped_trial_left_to_train(stored):
    places = "--workspace", stored / "runs", "--data-dir", stored / "data"
    upgrade = "--no-baselines", "--set", "dann.lr_schedule=inverse"  # as the changelog says
    plan = json.loads(
        command("grid", "plan", stored / "shapes.yaml", *places, "--json", *upgrade).stdout
    )
    assert (plan["trials"], plan["to_train"]) == (2, 1)
    left = {trial_id: cell["to_train"] for cell in plan["cells"] for trial_id in cell["trial_ids"]}
    assert left == {DONE: 0, STOPPED: 1}


def test_its_report_is_written(stored):
    command("leaderboard", "export", "-o", stored / "report.html", "--workspace", stored / "runs")
    assert DONE in (stored / "report.html").read_text()


def test_its_trials_are_logged_to_mlflow(stored):
    command("sync", "--workspace", stored / "runs")
    runs = mlflow_runs(f"sqlite:///{stored}/runs/mlflow.db", "shapes")
    assert {run.data.tags["trial_id"]: curve for run, curve in runs} == {DONE: [60], STOPPED: []}


def test_only_a_run_marks_it_as_the_new_format_and_no_trial_is_rewritten(stored):
    def files():
        return {p: p.read_bytes() for p in (stored / "runs").glob("trials/*/*")}

    marker, before = stored / "runs/workspace.json", files()
    board = dabench.leaderboard(workspace=stored / "runs")
    assert json.loads(marker.read_text()) == {"format": 1}
    Workspace(stored / "runs").create()
    assert json.loads(marker.read_text()) == {"format": 3}
    assert files() == before and dabench.leaderboard(workspace=stored / "runs").equals(board)
