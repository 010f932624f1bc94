"""However a stored file is damaged, a command gives the undamaged answer or a clear error."""

import json
import random
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import dabench
from dabench.datasets.user.add import add_suite
from dabench.errors import InputError, RunAborted
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.checksum import load_checked
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.workspace.workspace import Workspace
from support.damage import DAMAGES, damaged
from support.finished import finish_grid
from support.in_process import command
from support.own_images import write_folders

PLUGIN = Path(__file__).parents[3] / "examples" / "my_method.py"
GRID = {
    "methods": ["source_only", "min_entropy"],
    "datasets": ["mine/a:b"],
    "plugins": [str(PLUGIN)],
    "selection": "last",
    "set": {"backbone": "lenet", "image_size": 16, "steps": 4, "eval_every": 2, "batch_size": 4},
}
# Each kind of file, and the commands that read it or list its folder.
READERS = {
    "workspace.json": ["board"],
    "last-grid.txt": ["board"],
    "grids/g/grid.json": ["board", "plan", "predict"],
    "grids/g/trials.parquet": ["board", "plan"],
    "grids/g/leaderboard.parquet": ["board"],
    "trials/{trial}/spec.json": ["board", "show", "predict"],
    "trials/{trial}/result.json": ["board", "plan", "show", "predict"],
    "trials/{stopped}/attempt.json": ["status", "plan"],
    "trials/{trial}/predictions.*": ["details"],
    "trials/{trial}/weights-4.*": ["predict"],
    "trials/{trial}/probed.*": ["late rule", "predict"],
    "trials/{trial}/features.*": ["features"],
    "plugins/*/my_method.py": ["predict"],
    "mlflow.db": ["sync"],
}


@dataclass
class Stored:
    """A finished grid `g`, and a grid `h` with one stopped trial."""

    folder: Path
    trial: str = ""
    stopped: str = ""

    def answer(self, question):
        runs = "--workspace", self.folder / "runs"
        data = "--data-dir", self.folder / "data"
        if question == "features":  # as the report reads them, without its seconds of drawing
            tensors = Tables.load(Workspace(runs[1])).predictions.tensors(self.trial, "features")
            return {name: tensor.tobytes() for name, tensor in tensors.items()}
        arguments = {
            "board": ("leaderboard", "show", "--json", *data),
            "details": ("leaderboard", "show", "--json", "--details", *data),
            "late rule": ("trial", "winners", "--selection", "info_max", "--json"),
            "plan": ("grid", "plan", self.folder / "g.yaml", "--seeds", 2, "--json", *data),
            "status": ("grid", "status", "h", "--json"),
            "show": ("trial", "show", self.trial, "--json"),
            "predict": ("trial", "predict", self.trial, self.folder / "b", "--plugin", PLUGIN),
            "sync": ("sync",),
        }
        return command(*arguments[question], *runs).stdout


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    write_folders(folder / "images", each=10)
    shutil.copytree(folder / "images/b/cat", folder / "b")
    add_suite("mine", folder / "images", folder / "data")
    (folder / "g.yaml").write_text(json.dumps(GRID))
    workspace = Workspace(folder / "runs")
    plan = finish_grid(load_grid(folder / "g.yaml"), workspace, folder / "data")
    trial, stopped = plan.trials[1].spec.id, "a" * 16

    workspace.save_grid(GridRecord("h", "last", [replace(plan.trials[0].entry, trial_id=stopped)]))
    workspace.save_attempt(stopped, Result("stopped", steps=3))
    # As if `info_max` were newer than the trial, so that its score comes from the `probed` file.
    older = replace(workspace.result(trial), label_free_scores=["entropy"])
    workspace.folder.write(f"trials/{trial}/result.json", older.to_json())
    # With nothing left to train, this starts no Ray. It stores the tables, plugins and mlflow.db.
    command(
        "grid", "run", folder / "g.yaml", "--workspace", workspace, "--data-dir", folder / "data"
    )
    return Stored(folder, trial, stopped)


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.slow
@pytest.mark.ci
def test_a_damaged_file_gives_the_same_answer_or_one_line_that_names_it(stored, kind):
    [path] = (stored.folder / "runs").glob(kind.format(**vars(stored)))
    expected = {question: stored.answer(question) for question in READERS[kind]}
    draws = random.Random(kind)
    for damage in DAMAGES:
        if damage == "missing" and path.name in ("result.json", "attempt.json", "mlflow.db"):
            continue  # deleting these is how a user starts anew; other tests cover that
        with damaged(path, damage, draws):
            for question, answer in expected.items():
                try:
                    assert stored.answer(question) == answer, (damage, question)
                except (InputError, RunAborted) as error:
                    assert damage != "stray files"
                    assert str(path) in str(error) and "\n" not in str(error), (damage, question)


@pytest.mark.parametrize(
    "kind", ["trials/{trial}/result.json", "trials/{trial}/spec.json", "grids/g/grid.json"]
)
def test_no_changed_digit_of_a_record_is_believed(stored, kind):
    """Most random bytes break the JSON. A changed digit does not, so only a checksum finds it."""
    path, workspace = (
        stored.folder / "runs" / kind.format(**vars(stored)),
        Workspace(stored.folder / "runs"),
    )
    content = path.read_bytes()
    digits = [place for place, byte in enumerate(content) if chr(byte).isdigit()]
    try:
        for place in random.Random(0).sample(digits, 50):
            path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
            with suppress(ValueError):  # a float's last digit may not change its value
                if json.loads(path.read_bytes()) == json.loads(content):
                    continue
            with pytest.raises(InputError, match=f"{path} is damaged"):
                workspace.grid("g"), workspace.spec(stored.trial), workspace.result(stored.trial)
    finally:
        path.write_bytes(content)


def test_a_record_is_plain_json_with_the_first_releases_fields(stored):
    content = (stored.folder / "runs/grids/g/grid.json").read_bytes()
    assert list(json.loads(content))[:4] == ["name", "selection", "entries", "early_stopping"]


def test_a_checksum_is_a_field_that_outlasts_another_layout(stored):
    workspace = Workspace(stored.folder / "runs")
    fields = json.loads(workspace.folder.read(f"trials/{stored.trial}/result.json"))
    assert Result.from_json(json.dumps(fields, indent=4).encode()) == workspace.result(stored.trial)
    with pytest.raises(ValueError, match="checksum"):
        Result.from_json(json.dumps(fields | {"steps": 5}).encode())
    del fields["checksum"]
    assert Result.from_json(json.dumps(fields | {"steps": 5}).encode()).steps == 5


def test_a_record_of_format_2_is_still_checked():
    bits = b"1010110010100101110001110011110100000001111011011110001100001100"
    record = b'{"steps": 4}\n' + bits.replace(b"0", b" ").replace(b"1", b"\t") + b"\n"
    assert load_checked(record) == {"steps": 4}
    with pytest.raises(ValueError, match="checksum"):
        load_checked(record.replace(b"4", b"5"))


def test_a_spec_without_a_checksum_is_checked_against_its_id(stored, tmp_path):
    spec = Workspace(stored.folder / "runs").spec(stored.trial)
    workspace, path = Workspace(tmp_path), f"trials/{spec.id}/spec.json"
    workspace.folder.write(path, json.dumps(spec.to_dict()).encode())
    assert workspace.spec(spec.id) == spec
    workspace.folder.write(path, json.dumps(spec.to_dict() | {"seed": 1}).encode())
    with pytest.raises(InputError, match=r"spec\.json is damaged"):
        workspace.spec(spec.id)


def test_a_trial_without_its_record_is_shown_as_pending_and_has_no_score(stored):
    runs = stored.folder / "runs"
    with damaged(runs / f"trials/{stored.trial}/result.json", "missing"):
        rows = {row["method"]: row for row in json.loads(stored.answer("board"))}
        assert rows["min_entropy"]["mean"] is None and "pending" in rows["min_entropy"]["note"]
        with pytest.raises(InputError, match="its status is pending"):
            stored.answer("predict")
    with damaged(runs / f"trials/{stored.stopped}/attempt.json", "missing"):
        assert json.loads(stored.answer("status"))["counts"] == {"pending": 1}


def test_without_last_grid_a_named_grid_or_the_only_grid_opens(stored, tmp_path):
    workspace = Workspace(shutil.copytree(stored.folder / "runs", tmp_path / "runs"))
    workspace.folder.remove("last-grid.txt")
    assert "min_entropy" in command("leaderboard", "show", "g", "--workspace", workspace).stdout
    with pytest.raises(InputError, match="Give a grid's name: g, h"):
        workspace.grid()
    shutil.rmtree(tmp_path / "runs/grids/g")
    assert workspace.grid().name == "h"


def test_a_moved_workspace_gives_the_same_answers(stored, tmp_path):
    moved = replace(stored, folder=shutil.copytree(stored.folder, tmp_path / "moved"))
    for question in "details", "plan", "show", "predict":
        answer = moved.answer(question).replace(str(moved.folder), str(stored.folder))
        assert answer == stored.answer(question)


def test_the_estimate_is_the_pace_of_the_finished_trials(stored):
    results = Tables.load(Workspace(stored.folder / "runs"), "g").results.values()
    plan = json.loads(stored.answer("plan"))
    assert plan["estimated"] == 2
    assert plan["seconds"] == pytest.approx(sum(result.wall_seconds for result in results))


def test_a_leaderboard_says_when_its_data_has_been_prepared_anew(stored, tmp_path):
    data = shutil.copytree(stored.folder / "data", tmp_path / "data")
    places = "--workspace", stored.folder / "runs", "--data-dir", data
    before = command("leaderboard", "show", *places)
    assert before.stderr == ""

    images = shutil.copytree(stored.folder / "images", tmp_path / "images")
    (images / "b/cat/0.png").rename(images / "b/dog/mended.png")
    add_suite("mine", images, data)
    after = command("leaderboard", "show", *places)
    note = f"The data has changed since g ran: mine/b in {data}."
    assert after.stdout == before.stdout and note in after.stderr
    assert note in command("leaderboard", "export", "-o", tmp_path / "g.csv", *places).stderr
    with pytest.warns(UserWarning, match=note):
        dabench.leaderboard(workspace=stored.folder / "runs", data_dir=data)
    shutil.rmtree(data)
    assert command("leaderboard", "show", *places).stderr == ""
