"""Whatever happens to the files of a data folder, no command gives other data in silence."""

import json
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest

from dabench.datasets.prepare.inventory import describe
from dabench.datasets.registry import find_suite, find_tasks
from dabench.datasets.store import integrity
from dabench.datasets.store.store import Store
from dabench.datasets.suite import Example
from dabench.datasets.user import add as adding
from dabench.errors import InputError
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.workspace.data_folder import DataFolder
from support.own_images import write_folders
from support.stores import all_pixels, make_store, numbered, write_as_first_release
from support.tiny_folders import write_image

KINDS = ("_suite.json", "b.json", "b-*/manifest.json", "b-*/index.parquet", "b-*/pixels.bin")


def cut(file, random):
    file.write_bytes(file.read_bytes()[: random.randrange(file.stat().st_size)])


def zero(file, random):
    """From some point on, as a copy that was cut short may leave it."""
    content = file.read_bytes()
    kept = random.choice([0, random.randrange(len(content))])
    file.write_bytes(content[:kept].ljust(len(content), b"\0"))


def change_a_byte(file, random):
    """A low bit mostly leaves text readable, which makes the damage harder to see."""
    content = bytearray(file.read_bytes())
    content[random.randrange(len(content))] ^= random.choice([1, 1, 2, random.randrange(1, 256)])
    file.write_bytes(content)


def delete(file, _):
    file.unlink()


DRAWS = {cut: 3, zero: 3, change_a_byte: 25, delete: 1}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    write_folders(root, domains=("a", "b/train", "b/test"), each=3)
    write_image(root / "c/1.png", size=(40, 40))
    return root


@pytest.fixture(params=["raw", "raw, first release", "jpeg, first release"])
def folder(request, images, tmp_path, monkeypatch):
    if "jpeg" in request.param:
        monkeypatch.setattr("dabench.datasets.user.storage.RAW_BYTES", 0)
    adding.add_suite("mine", images, tmp_path / "data")
    if "first release" in request.param:
        write_as_first_release(tmp_path / "data")
    return tmp_path / "data"


def what_is_trained_on(folder, copy=False):
    """All that a grid takes from the data folder."""
    data = DataFolder(folder, copy)
    data.pull_manifests()
    suite, tasks = find_tasks("mine", data.local)
    seen = [suite.classes, [(task, suite.recipe_for(task)) for task in tasks]]
    for domain in suite.domains:
        [manifest] = data.prepare(suite, [domain.name])
        store = Store(data.local, "mine", domain.name, manifest.fingerprint)
        columns = store.labels, store.splits, store.groups, all_pixels(store)
        seen += [domain.labelled, *(column.tolist() for column in columns)]
        for copy in (manifest, store.manifest):
            seen += [copy.fingerprint, copy.classes, copy.counts, copy.labelled, copy.origin]
    return seen


def what_is_listed(folder):
    suite = find_suite("mine", folder)
    state = describe(suite, suite.domain("b"), folder, remote=False)
    if not state.manifest:
        raise InputError(state.problem or state.command)
    return state.state, state.manifest.counts, state.manifest.shape, state.manifest.pixel_mean


@pytest.mark.parametrize("damage", DRAWS)
@pytest.mark.parametrize("kind", KINDS)
def test_damage_gives_the_undamaged_data_or_an_error_with_the_remedy(kind, damage, folder):
    expected = {read: read(folder) for read in (what_is_trained_on, what_is_listed)}
    [file] = (folder / "mine").glob(kind)
    intact, refused = file.read_bytes(), 0
    for seed in range(DRAWS[damage]):
        damage(file, Random(f"{kind} {seed}"))
        for read in expected:
            try:
                assert read(folder) == expected[read], f"seed {seed}"
            except InputError as error:
                refused += 1
                remedies = ("dabench data ", "delete it", "Unknown suite")
                assert any(remedy in str(error) for remedy in remedies)
                assert damage is delete or "is damaged" in str(error)
        file.write_bytes(intact)
    assert refused
    assert what_is_trained_on(folder) == expected[what_is_trained_on]


@pytest.mark.parametrize("copy", [False, True])
def test_stray_files_have_no_effect(copy, folder):
    expected = what_is_trained_on(folder)
    for place in [folder, *(path for path in folder.rglob("*") if path.is_dir())]:
        for name in (".DS_Store", "._b.json", "Thumbs.db", "b (1).json", "b-0123456789abcdef"):
            (place / name).write_bytes(b"\0\5\26\7")
        for name in ("@eaDir", ".Trash"):
            (place / name).mkdir()
            (place / name / "_suite.json").write_text("junk")
    assert what_is_trained_on(folder, copy) == expected


def test_fields_of_a_later_version_are_ignored(folder):
    expected = what_is_trained_on(folder)
    for file in folder.rglob("*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"added_later": [1]}, indent=1))
    assert what_is_trained_on(folder) == expected


def zero_pixels(folder, pattern):
    [file] = folder.glob(f"{pattern}-*/pixels.bin")
    file.write_bytes(bytes(file.stat().st_size))


def test_no_grid_runs_on_zeroed_pixels_and_the_remedy_mends_them(data, tmp_path):
    def plan():
        grid = load_grid(methods=["source_only"], datasets=["quickstart"])
        return [t.spec.id for t in plan_grid(grid, DataFolder(tmp_path / "data"), True).trials]

    data("prepare", "quickstart")
    expected = plan()
    zero_pixels(tmp_path / "data", "quickstart/tilted")
    with pytest.raises(InputError, match=r"is damaged .* dabench data prepare quickstart/tilted$"):
        plan()
    assert "is damaged" in data("show", "quickstart", code=2).err
    states = json.loads(data("list", "quickstart", "--json").out)
    assert [state["state"] for state in states] == ["stand_in", "damaged"]
    data("prepare", "quickstart/tilted")
    assert plan() == expected


def test_a_damaged_suite_stops_no_other_and_can_be_added_again(data, images, tmp_path):
    data("add", "mine", images)
    data("add", "other", images)
    (tmp_path / "data/mine/_suite.json").write_text('{"path": "')
    assert data("list", "other").err == ""
    out, err = data("list")
    assert "other/a" in out and "pacs/sketch" in out and "mine/_suite.json is damaged" in err
    assert "dabench data add mine PATH" in data("list", "mine", code=2).err
    data("add", "mine", images)
    assert "mine/a" in data("list", "mine").out


def test_a_damaged_copy_on_this_machine_is_made_again(folder):
    expected = what_is_trained_on(folder, copy=True)
    zero_pixels(DataFolder(folder, copy=True).local, "mine/b")
    assert what_is_trained_on(folder, copy=True) == expected


def test_adding_again_mends_the_folder_that_a_copy_is_made_from(folder, images):
    expected, data = what_is_trained_on(folder), DataFolder(folder, copy=True)
    zero_pixels(folder, "mine/b")
    with pytest.raises(InputError, match="is damaged"):
        what_is_trained_on(folder, copy=True)
    with data.writing() as local:
        adding.add_suite("mine", images, local)
    assert what_is_trained_on(folder) == expected


def test_a_large_store_is_hashed_once_until_a_file_changes(tmp_path, monkeypatch):
    def contents():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "data").rglob("*")}

    monkeypatch.setenv("DABENCH_CACHE", str(tmp_path / "new cache"))
    manifest = make_store(tmp_path / "data", numbered(9, (1024, 1024, 1))).manifest
    shutil.rmtree(tmp_path / "new cache")
    before, hashed, digest = contents(), [], integrity.image_digest
    monkeypatch.setattr(integrity, "image_digest", lambda b: hashed.append(1) or digest(b))
    for _ in range(3):
        Store.open(tmp_path / "data", manifest)
    assert len(hashed) == 9
    assert contents() == before  # so the data folder may be read-only

    [pixels] = tmp_path.glob("data/toy/*/pixels.bin")
    intact = Path(shutil.copy2(pixels, tmp_path))
    change_a_byte(pixels, Random(0))
    shutil.copystat(intact, pixels)
    with pytest.raises(InputError, match="is damaged"):
        Store.open(tmp_path / "data", manifest)


def test_poses_survive_the_check_whatever_their_type(tmp_path):
    poses = [(1, 0, 0, 0), (0.5, 0.5, 0.5, 0.5), tuple(np.float32([0.6, 0.8, 0, 0]))]
    examples = [Example(np.full((2, 2, 3), i, np.uint8), 0, pose=p) for i, p in enumerate(poses)]
    assert make_store(tmp_path, examples).poses.sum() == pytest.approx(4.4)
