import json
import re
import shlex
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import dabench
from dabench.errors import InputError
from dabench.orchestrator.grid.definition import BUILT_IN, load_grid
from dabench.orchestrator.grid.stored import file_and_flags, store_definition
from dabench.orchestrator.housekeeping.bundle.export import export_grid
from dabench.orchestrator.housekeeping.bundle.merge import import_workspace
from dabench.orchestrator.housekeeping.bundle.paths import (
    grid_without_paths,
    paths_in,
    result_without_paths,
)
from dabench.orchestrator.housekeeping.deletion import Deletion
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.checksum import load_checked
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.report.page import render
from dabench.orchestrator.report.winning import write_winners
from dabench.orchestrator.workspace.claims import using
from dabench.orchestrator.workspace.workspace import Workspace
from support.in_process import command
from support.lab import PLUGIN_RAN, contents, scores, trial_of

FORMAT_1 = Path(__file__).parents[1] / "workspace" / "format-1.tar.gz"


@pytest.fixture
def empty(tmp_path):
    return Workspace(tmp_path / "empty")


def take_in(source, workspace, *names):
    return import_workspace(str(source), names, workspace)


def test_a_bundle_gives_the_same_scores_without_weights(lab, empty, tmp_path):
    assert export_grid(lab, "paper", bundle := tmp_path / "paper.zip") == []
    assert "README.md" in command("grid", "import", bundle, "--workspace", empty).stdout
    assert scores(empty, None) == scores(lab, "paper")
    assert len(empty.folder.names("trials")) == 4
    assert not [name for name in contents(empty) if "weights" in name]
    later = take_in(lab, empty, "paper")
    assert (later.grids, later.completed) == ({"paper": "paper"}, 4)


def test_a_bundle_keeps_only_what_its_report_draws_and_gives_the_same_one(lab, empty, tmp_path):
    export_grid(lab, "paper", bundle := tmp_path / "paper.zip")
    take_in(bundle, empty)
    results = empty.results(lab.grid("paper").trials).values()
    assert {name for result in results for name in result.files} == {"predictions", "overview"}
    pages = [render(Tables.load(workspace, "paper")) for workspace in (lab, empty)]
    assert pages[0] == pages[1] and "proxy A-distance" in pages[0]


def test_a_bundle_has_the_scores_of_a_rule_that_came_after_its_trials(lab, empty, tmp_path):
    for trial_id, result in lab.results(lab.grid("base").trials).items():
        history = [replace(point, label_free={}) for point in result.history]
        older = replace(result, history=history, label_free_scores=())
        lab.folder.write(f"trials/{trial_id}/result.json", older.to_json())
    export_grid(lab, "base", bundle := tmp_path / "base.zip")
    take_in(bundle, empty)
    assert list(Tables.load(empty).under("bnm").seeds) == [1, 1]


def test_ones_own_bundle_adds_nothing_even_if_its_grid_names_a_weights_file(lab, tmp_path):
    grid, file = lab.grid("base"), "/home/ana/best.pt"
    entries = [replace(e, variant=f"weights={file}", given={"weights": file}) for e in grid.entries]
    lab.save_grid(replace(grid, entries=entries))
    export_grid(lab, "base", bundle := tmp_path / "base.zip")
    imported = take_in(bundle, lab)
    assert (imported.grids, imported.added, imported.completed) == ({"base": "base"}, 0, 0)


@pytest.mark.parametrize(
    ("change", "in_entry"),
    [({"entries": []}, {}), ({"definition": "x"}, {}), ({"entries": "x"}, {}), ({"name": 1}, {}),
     ({"definition": {"plugins": 5}}, {}), ({"definition": {"--set": 5}}, {}),
     ({}, {"metrics": []}), ({}, {"metrics": ["x"]}), ({}, {"metrics": "accuracy"}),
     ({}, {"seed": "0"}), ({}, {"given": []}), ({}, {"hparams": {}}), ({}, {"task": None})],
    ids=str,
)  # fmt: skip
def test_a_grid_record_of_another_shape_is_left_out_and_named(lab, empty, change, in_entry):
    record = load_checked(lab.folder.read("grids/base/grid.json"))
    record["entries"][0] |= in_entry
    lab.folder.write("grids/base/grid.json", json.dumps(record | change).encode())
    assert take_in(lab, empty, "base").refused == [f"{lab}/grids/base/grid.json is damaged"]
    assert empty.grid_names() == []


def test_a_bundle_ends_no_training_that_is_under_way(lab, empty, tmp_path):
    export_grid(lab, "paper", bundle := tmp_path / "paper.zip")
    running, stopped, claimed, barely_begun = lab.grid("paper").trials
    empty.create()
    empty.save_attempt(running, Result("running"))
    for trial_id in stopped, barely_begun:
        empty.save_attempt(trial_id, Result("stopped"))
    empty.folder.write(checkpoint := f"trials/{stopped}/checkpoint-1", b"weights")
    with using(empty) as claim:
        claim.need(["mine"], [f"trials/{claimed}"])
        said = command("grid", "import", bundle, "--workspace", empty).stdout
    assert "Added 1 trial." in said and "Passed over 3 trials" in said
    states = [result.status for result in empty.results(lab.grid("paper").trials).values()]
    assert states == ["running", "stopped", "pending", "done"] and empty.folder.exists(checkpoint)


@pytest.mark.slow
def test_a_reviewer_gets_the_report_and_runs_no_plugin(lab, user, tmp_path):
    export_grid(lab, "paper", bundle := tmp_path / "paper.zip")
    user.data = tmp_path / "no data"
    said = user.run("grid", "import", bundle), user.run("leaderboard", "export", "-o", "a.html")
    assert "mine" in (tmp_path / "a.html").read_text()
    assert not [done for done in said if PLUGIN_RAN in done.stderr]


def test_a_path_that_is_part_of_an_id_is_pointed_out():
    text = b"""TEACHER = '/home/ana/t.pt'\nSITE = "https://a.b/c/d"\nLOSS = 'loss/task'"""
    assert list(paths_in(text)) == ["/home/ana/t.pt"]


def test_a_bundles_own_command_gives_the_same_ids(lab, quickstart_data, tmp_path, monkeypatch):
    export_grid(lab, "paper", bundle := tmp_path / "paper.zip")
    shutil.unpack_archive(bundle, tmp_path)
    monkeypatch.chdir(tmp_path / "paper")
    assert not [n for n, text in contents(Path.cwd()).items() if bytes(tmp_path.parent) in text]
    page = Path("README.md").read_text()
    assert all(f in page for f in lab.grid("paper").entries[0].data_fingerprint.split("+"))
    plan = shlex.split(re.search("dabench (grid plan .*)", page)[1])
    assert "paper: 4 trials, 0 to train" in command(*plan, "--data-dir", quickstart_data).stdout


def test_the_winners_of_a_bundle_name_its_copy_of_the_plugin(lab, empty, tmp_path):
    export_grid(lab, "paper", bundle := tmp_path / "paper.zip")
    take_in(bundle, empty)
    write_winners(Tables.load(empty, "paper"), None, file := tmp_path / "won" / "best.yaml")
    [plugin] = load_grid(file).plugins
    assert plugin.is_file() and plugin.resolve().is_relative_to(tmp_path / "empty")


EVERY_KEY = """
name: every
methods: [erm, dann: {lr: 0.1, label: Ours, datasets: [digits: {seeds: {1: {dropout: 0.5}}}]}]
datasets: [digits: {steps: 5}, "digits/mnist:usps": {lr: 1}]
seeds: [3, 1]
set: {batch_size: 8}
sweep: {dann.dropout: [0, 0.5]}
search: {samples: 3, by_seed: true, space: {lr: {log_uniform: [1e-4, 1]}, beta1: [0.5], beta2: {uniform: [0, 1]}}}
resources: {gpus: 0}
keep: [last]
"""  # noqa: E501


@pytest.mark.parametrize("source", [*sorted(file.stem for file in BUILT_IN.glob("*.yaml")), None])
def test_a_stored_definition_gives_the_same_grid(source, tmp_path):
    from ruamel.yaml import YAML

    (file := tmp_path / "grid.yaml").write_text(EVERY_KEY)
    tasks = ["digits/usps:mnist"] if source in (None, "adapt") else None  # `adapt` lists no task
    grid = load_grid(source or file, None, tasks, None, ["lr=1e-5", "augment=none"])
    keys, flags = file_and_flags(store_definition(grid, []))
    YAML().dump({"name": grid.name, **keys}, file)
    given = {f: [v for k, v in zip(flags[::2], flags[1::2], strict=True) if k == f] for f in flags}
    again = load_grid(file, None, given.get("-d"), None, given["--set"])
    as_json = [
        json.dumps(vars(replace(g, seeds=list(g.seeds))), default=vars) for g in (grid, again)
    ]
    assert as_json[0] == as_json[1]


def test_weights_files_lose_their_folders_and_stay_apart(lab):
    grid, paths = lab.grid("base"), ["/home/ana/a/epoch=3.pt", "~/my b/epoch=3.pt"]
    entries = [
        replace(entry, variant=f"lr=0.1, weights={path}, x=1")
        for entry, path in zip(grid.entries, paths, strict=True)
    ]
    definition = {"sweep": {"dann.weights": paths}, "set": {"weights": "timm/resnet18.tv_in1k"}}
    cleaned, files = grid_without_paths(replace(grid, entries=entries, definition=definition))
    assert files == ["weights/epoch=3.pt", "weights/2/epoch=3.pt"]
    assert [e.variant for e in cleaned.entries] == [f"lr=0.1, weights={f}, x=1" for f in files]
    assert cleaned.definition == definition | {"sweep": {"dann.weights": files}}


@pytest.mark.parametrize("typed", ["hf:/home/ana/my/vit", "~/my/vit", "../my/vit/", "hf:vit"])
def test_a_backbones_folder_keeps_only_its_name(lab, typed):
    grid, others = lab.grid("base"), ["hf:google/vit", "vit"]
    entries = [replace(entry, given={"backbone": "hf:/home/ana/my/vit"}) for entry in grid.entries]
    grid = replace(grid, entries=entries, definition={"sweep": {"dann.backbone": [typed, *others]}})
    cleaned, files = grid_without_paths(grid)
    assert files == ["weights/vit"] and b"/home/ana" not in cleaned.to_json()
    assert cleaned.definition == {"sweep": {"dann.backbone": ["hf:weights/vit", *others]}}


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ("OSError: no file '/home/ana b/x.npy'", "OSError: no file '…"),
        ("cannot read s3://ana/x\nat ~/y", "cannot read …"),
        ("loss/task is 1 / 0 at step 3", "loss/task is 1 / 0 at step 3"),
    ],
)
def test_an_error_is_cut_at_its_first_path(error, kept):
    cleaned = result_without_paths(Result("failed", error=error, traceback='File "/a/b.py"'))
    assert (cleaned.error, cleaned.traceback) == (kept, "")


def test_an_import_copies_a_workspace_and_a_second_one_changes_nothing(lab, empty):
    source = contents(lab)
    assert take_in(lab, empty).added == 6
    first = contents(empty)
    assert first.keys() == source.keys() and scores(empty, "paper") == scores(lab, "paper")
    assert (take_in(lab, empty).present, contents(empty), contents(lab)) == (6, first, source)


def test_our_results_and_grids_stand(lab, stocked):
    trial_id = trial_of(lab, "base", "dann")
    ours = replace(lab.result(trial_id), weights_sha256="trained on a GPU")
    lab.folder.write(f"trials/{trial_id}/result.json", ours.to_json())
    lab.save_grid(changed := replace(lab.grid("base"), selection="last"))
    for _ in range(2):
        imported = take_in(stocked, lab)
        assert (imported.grids, imported.different) == ({"base": "base-2", "paper": "paper"}, 1)
    assert (lab.result(trial_id), lab.grid()) == (ours, changed)


def test_an_import_brings_dropped_weights_back(lab, stocked):
    Deletion(lab, ["base"], weights_only=True).carry_out()
    assert take_in(stocked, lab, "base").completed == 1
    assert dabench.load_model(trial_of(lab, "base", "dann"), workspace=str(lab)).classes


def test_a_failed_trial_is_imported_as_failed(lab, empty):
    trial_id = trial_of(lab, "base", "dann")
    lab.folder.remove(f"trials/{trial_id}/result.json")
    lab.save_attempt(trial_id, Result("failed", error="out of memory"))
    take_in(lab, empty, "base")
    assert empty.result(trial_id).error == "out of memory"


def test_a_workspace_of_the_first_release_is_imported_from_its_archive(empty, tmp_path):
    shutil.unpack_archive(FORMAT_1, tmp_path / "old")
    old = Workspace(next((tmp_path / "old").rglob("workspace.json")).parent)
    imported = take_in(FORMAT_1, empty)
    assert imported.added and not imported.refused
    assert all(scores(empty, name) == scores(old, name) for name in old.grid_names())


def _rewritten(change):
    def damage(folder):
        record = load_checked((folder / "result.json").read_bytes())
        change(record)
        (folder / "result.json").write_text(json.dumps(record))

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: next(folder.glob("weights-*")).write_bytes(b"other"),
        lambda folder: next(folder.glob("predictions*")).unlink(),
        lambda folder: (folder / "spec.json").write_text("{}"),
        _rewritten(lambda record: record["history"][0]["target"].update(accuracy=99.9)),
        _rewritten(lambda record: record["files"].update(x="../../workspace.json")),
        _rewritten(lambda record: record["files"].update({"../x": record["files"]["features"]})),
        _rewritten(lambda record: record.update(files=7)),
    ],
)
def test_a_damaged_trial_is_left_out_and_named(lab, empty, damage):
    trial_id = trial_of(lab, "base", "dann")
    damage(Path(str(lab), "trials", trial_id))
    imported = take_in(lab, empty, "base")
    assert [trial_id in cause for cause in imported.refused] == [True]
    assert empty.folder.names("trials") == [trial_of(lab, "base", "source_only")]


def test_a_changed_plugin_text_is_left_out(lab, empty):
    next(Path(str(lab)).glob("plugins/*/naming.py")).write_text("NAME = 'other'")
    assert "plugins/" in take_in(lab, empty, "paper").refused[0]
    assert empty.folder.names("plugins") == []


def test_a_grid_record_cannot_name_a_path(lab, empty):
    paper, base = lab.grid("paper"), lab.grid("base")
    lab.folder.write("grids/base/grid.json", replace(base, name="../../out").to_json())
    entries = [replace(paper.entries[0], trial_id="../../out")]
    lab.folder.write("grids/paper/grid.json", replace(paper, entries=entries).to_json())
    imported = take_in(lab, empty)
    assert imported.grids == {"base": "base"} and len(imported.refused) == 1
    assert not Path(str(empty), "../out").exists()


@pytest.mark.parametrize("member", ["../out.txt", "/out.txt", "paper/../../out.txt", "notes.txt"])
def test_an_archive_that_is_no_bundle_is_refused_before_anything_is_written(
    empty, tmp_path, member
):
    with zipfile.ZipFile(archive := tmp_path / "bad.zip", "w") as zipped:
        zipped.writestr(member, "text")
    with pytest.raises(InputError, match=r"outside its folder|neither a workspace"):
        take_in(archive, empty)
    assert list(tmp_path.iterdir()) == [archive]
