import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from dabench.datasets.loading.batches import Images, View, common_channels
from dabench.datasets.loading.splits import Part, split_target
from dabench.datasets.registry import find_suite, find_tasks, suite_names
from dabench.datasets.store.store import read_manifest
from dabench.datasets.user import add as adding
from dabench.errors import InputError
from support.own_images import write_folders
from support.stores import all_pixels, labels_by_name
from support.tiny_folders import write_image


def test_class_folders_make_a_suite_with_a_task_for_each_target(root, add, tmp_path):
    rows = write_folders(root, domains=("a", "b", "Real World"))
    added = add(root)
    assert labels_by_name(added.stores["real_world"]) == {path: c for path, c, _ in rows[8:]}
    assert (added.stores["a"].manifest.origin, added.warnings) == ("user", [])
    _, tasks = find_tasks("mine", tmp_path / "data")
    assert list(map(str, tasks)) == ["mine/rest:a", "mine/rest:b", "mine/rest:real_world"]
    assert find_tasks("mine/a:b", tmp_path / "data")[1][0].sources == ("a",)


def test_an_images_level_is_not_a_class(root, add):
    write_folders(root, domains=("amazon/images", "webcam"), classes=("bike", "mug"))
    assert add(root).classes == ["bike", "mug"]


def test_a_target_with_a_test_folder_is_scored_on_it(root, add, tmp_path):
    write_folders(root, domains=("a", "b/train", "b/val", "b/Test"))
    added = add(root)
    assert added.counts == {"a": {"train": 4}, "b": {"train": 8, "test": 4}}
    for name, prefix in {"a:b": "b/Test/", "b:a": "a/"}.items():
        suite, [task] = find_tasks(f"mine/{name}", tmp_path / "data")
        store, protocol = added.stores[task.target], suite.recipe_for(task).protocol
        _, scored = split_target(store, suite.protocols[protocol], 0)
        assert [file.startswith(prefix) for file in store.names[scored.rows]] == [True] * 4


def test_train_can_be_a_class_of_vehicle(root, add):
    write_folders(root, classes=("bus", "train"))
    assert add(root).classes == ["bus", "train"]


def test_a_wrapping_folder_an_archive_and_links_give_the_same_suite(root, add, tmp_path):
    write_folders(root / "top")
    expected = add(root / "top").fingerprints
    archive = tmp_path / shutil.make_archive(tmp_path / "mine", "zip", root)
    (links := tmp_path / "links").mkdir()
    for domain in "ab":
        (links / domain).symlink_to(root / "top" / domain)
    assert [add(path).fingerprints for path in (root, archive, links)] == [expected] * 3


def test_files_that_are_not_the_users_data_change_nothing(root, add):
    write_folders(root)
    expected = add(root).fingerprints
    for junk in (".DS_Store", "a/Thumbs.db", "a/cat/._0.png", "a/cat/0.xml", "__MACOSX/a/0.png"):
        (root / junk).parent.mkdir(parents=True, exist_ok=True)
        (root / junk).write_bytes(b"\0\5\26\7")
    for stray in ("sheet.png", "a/.ipynb_checkpoints/0.png", "b/cat/@eaDir/0.png"):
        write_image(root / stray)
    for empty in ("a/new folder", "results"):
        (root / empty).mkdir()
    (root / "README.txt").write_text("My pets.\nSee sheet.png\nfor a few of them.\n")
    (root / "results.csv").write_text("method,accuracy\ndann,80\n")
    (root / "a/cat/again").symlink_to(root / "a/cat")
    added = add(root)
    assert (added.fingerprints, added.warnings) == (expected, [])


def test_all_unreadable_images_are_named_and_skipping_them_is_counted(root, add, tmp_path):
    for i in range(20):
        good = write_image(root / "ab"[i % 2] / ("cat", "dog")[i // 10] / f"{i}.jpg", size=(99, 99))
    expected = add(root, data_dir=tmp_path / "clean").fingerprints
    bad = {
        "a/cat/cut.jpg": good.read_bytes()[: good.stat().st_size // 2],
        "a/dog/empty.jpg": b"",
        "b/cat/text.png": b"not an image",
    }
    for name, content in bad.items():
        (root / name).write_bytes(content)
    with pytest.raises(InputError, match="--skip-unreadable") as error:
        add(root)
    assert all(str(root / name) in str(error.value) for name in bad)
    assert not list((tmp_path / "data").rglob("*.json"))

    added = add(root, skip_unreadable=True)
    assert added.fingerprints == expected
    assert [store.manifest.skipped for store in added.stores.values()] == [2, 1]
    assert len(added.warnings) == 3


def test_a_class_missing_from_one_domain_warns_and_shifts_no_label(root, add):
    write_folders(root, ["source"], ("cat", "dog", "fox"))
    write_folders(root, ["target"], ("cat", "fox"))
    added = add(root)
    assert sorted(added.stores["target"].labels) == [0, 0, 2, 2]
    assert added.warnings == ["mine/target has no train images of dog."]


def test_a_class_is_one_however_each_domain_spells_it(root, add):
    write_folders(root, ["a"], ("Alarm Clock", "café", "10", "2"))
    write_folders(root, ["b"], ("alarm_clock", "cafe\u0301", "10", "02"))
    added = add(root)
    assert (added.classes, added.warnings) == (["2", "10", "Alarm Clock", "café"], [])


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["a/cat", "b/cat"], "only one class"),
        (["a/cat", "a/dog", "b/fox", "b/owl"], "no class in common"),
        (["a/cat", "a/dog"], "needs two domains"),
        (["cat", "dog"], "No image has a label"),
        ([], "no images"),
        (["a/cat", "a/dog", "rest/cat"], "cannot be called 'rest'"),
        (["a b/cat", "a-b/dog"], "are one name"),
        (["a/cat", "a/dog", "b/test/cat"], "only test images"),
        (["a/cat", "a/dog", "a/unlabelled", "b"], "has no label, but other"),
        (["a/cat", "a/dog", "b/train/cat", "b/test/cat", "b/test/_unlabeled"], "has no label, but"),
        ([f"{d}/{f}" for d in "ab" for f in ("images/cat", "images/dog", "plots")], "mixes levels"),
        ([f"{d}/{f}/cat" for d in "ab" for f in ("train", "val", "extra")], "mixes levels"),
        ([f"{d}/{f}/{c}" for d in "ab" for f in "xy" for c in ("cat", "dog")], "not look like"),
    ],
)
def test_a_layout_that_makes_no_suite_is_explained(folders, message, root, add):
    for folder in folders:
        write_image(root / folder / "1.png")
    with pytest.raises(InputError, match=message):
        add(root)


def test_images_beside_the_class_folders_are_reported(root, add):
    write_folders(root)
    write_image(root / "a/stray.png")
    [warning] = add(root).warnings
    assert "left out" in warning and "stray.png" in warning


def test_a_domain_without_labels_is_a_target_and_no_source(root, add, tmp_path):
    write_folders(root)
    for i in range(3):
        write_image(root / f"wild/{i}.png")
    wild = add(root).stores["wild"]
    assert (wild.labels.tolist(), wild.manifest.labelled) == ([-1] * 3, False)
    assert find_suite("mine", tmp_path / "data").tasks == ("b:a", "a:b", "rest:wild")
    with pytest.raises(InputError, match="a source has no labels"):
        find_tasks("mine/wild:a", tmp_path / "data")


def test_small_grey_and_larger_colour_domains_reach_the_network_alike(root, add, tmp_path):
    for name in ("cat", "dog"):
        write_image(root / "a" / name / "1.png", size=(28, 28), mode="L")
        write_image(root / "b" / name / "1.png", size=(32, 32))
    stores = add(root).stores.values()
    assert [store.manifest.shape for store in stores] == [[28, 28, 1], [32, 32, 3]]
    size = find_suite("mine", tmp_path / "data").recipe.image_size
    view = View(size, common_channels(store.manifest for store in stores), torch.device("cpu"))
    for store in stores:
        [batch] = Images(Part(store, np.arange(2)), view).in_order(8)
        assert batch.shape == (2, 3, 32, 32)


def test_bytes_and_floats_from_minus_one_to_one_are_stored_at_one_scale(root, add):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    for domain, values in {"a": ramp, "b": ramp.astype(np.float32) / 127.5 - 1}.items():
        for name in ("cat", "dog"):
            (root / domain / name).mkdir(parents=True)
            Image.fromarray(values).save(root / domain / name / "1.tif")
    for store in add(root).stores.values():
        assert (all_pixels(store)[..., 0] == ramp).all()
        assert (store.manifest.pixel_mean, store.manifest.pixel_range) == (127.5, [0, 255])


def test_a_large_domain_is_stored_as_jpeg(root, add, monkeypatch):
    write_folders(root, ["a"], each=2)
    write_folders(root, ["b"], each=3)
    monkeypatch.setattr("dabench.datasets.user.storage.RAW_BYTES", 4 * 8 * 8 * 3)
    assert [store.manifest.encoding for store in add(root).stores.values()] == ["raw", "jpeg"]


def test_adding_a_name_again_takes_in_the_changes_and_keeps_the_rest(root, add, tmp_path):
    write_folders(root, domains="abc")
    before = add(root).fingerprints
    write_image(root / "b/cat/0.png", seed="retouched", size=(8, 8))
    shutil.rmtree(root / "c")
    after = add(root).fingerprints
    assert after["a"] == before["a"] and after["b"] != before["b"]
    assert find_suite("mine", tmp_path / "data").tasks == ("b:a", "a:b")
    stores = sorted(path.parent.name for path in (tmp_path / "data").rglob("pixels.bin"))
    assert stores == [f"a-{after['a']}", f"b-{after['b']}"]


def test_a_failed_second_add_leaves_the_suite_as_it_was(root, add, tmp_path):
    write_folders(root)
    before = add(root).stores["a"].manifest
    write_image(root / "a/cat/new.png")
    (root / "b/cat/empty.png").touch()
    with pytest.raises(InputError, match="cannot be read"):
        add(root)
    assert read_manifest(tmp_path / "data", "mine", "a") == before


@pytest.mark.parametrize("name", ["PACS", "../up", "a/b", "", "_weights", ".cache", "x" * 65])
def test_a_name_that_is_taken_or_unsafe_is_refused(name, root, tmp_path):
    write_folders(root)
    with pytest.raises(InputError, match=r"built-in suite|cannot name a suite"):
        adding.add_suite(name, root, tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_weights_and_caches_in_the_data_folder_are_not_suites(root, add, tmp_path):
    write_folders(root)
    add(root)
    expected = suite_names(tmp_path / "data")
    for folder in ("_weights/resnet18", ".cache/data-0/other"):
        shutil.copytree(tmp_path / "data/mine", tmp_path / "data" / folder)
    assert suite_names(tmp_path / "data") == expected


def test_splits_may_lie_above_the_domains(root, add, tmp_path):
    write_folders(root / "train")
    write_folders(root / "Test", domains=("b",), each=1)
    assert add(root).counts == {"a": {"train": 4}, "b": {"train": 4, "test": 2}}
    write_folders(tmp_path / "two", domains=("train", "test"))
    assert add(tmp_path / "two").counts == {"test": {"train": 4}, "train": {"train": 4}}


def test_pictures_of_a_type_that_cannot_be_read_are_reported(root, add):
    write_folders(root)
    (root / "a/cat/0.CR2").write_bytes(b"a camera's raw file")
    [warning] = add(root).warnings
    assert "0.CR2 are left out (1)" in warning


def test_an_image_in_two_domains_is_reported_and_one_twice_in_a_domain_is_not(root, add):
    write_folders(root)
    shutil.copy(root / "a/cat/0.png", root / "a/cat/again.png")
    assert add(root).warnings == []
    shutil.copy(root / "a/dog/0.png", root / "b/dog/borrowed.png")
    [warning] = add(root).warnings
    assert f"(1) are in a and in b, such as {root / 'a/dog/0.png'}" in warning


@pytest.mark.parametrize("name", ["unlabelled", "_unlabeled", "no_label", "Unlabeled images"])
def test_a_target_sorted_by_day_is_unlabelled_once_the_advice_is_taken(name, root, add):
    write_folders(root)
    write_image(root / "field/monday/1.png")
    with pytest.raises(InputError, match="put them in a folder `unlabelled`"):
        add(root)
    (root / "field" / name).mkdir()
    (root / "field/monday").rename(root / "field" / name / "monday")
    assert not add(root).stores["field"].manifest.labelled


@pytest.mark.parametrize("splits", [("train_images", "test_images"), ("Train Set", "test2017")])
def test_a_split_is_never_taken_for_a_class(splits, root, add):
    write_folders(root, classes=splits)
    with pytest.raises(InputError, match="No image has a label"):
        add(root)
    write_folders(root, [f"c/{split}" for split in splits])
    added = add(root)
    assert (added.classes, added.counts["c"]) == (["cat", "dog"], {"train": 4, "test": 4})


def test_a_folder_full_replaces_the_splits_that_it_repeats_but_may_be_a_class(root, add, tmp_path):
    write_folders(root, [f"{d}/{s}" for d in "ab" for s in ("train", "crossval", "full", "test")])
    added = add(root)
    assert added.counts["a"] == {"train": 4, "test": 4}
    assert "a/crossval/cat" in added.warnings[0] and "left out (16)" in added.warnings[0]
    write_folders(tmp_path / "bins", classes=("full", "empty"))
    assert add(tmp_path / "bins").classes == ["empty", "full"]


def test_domains_that_are_named_like_splits_get_a_warning(root, add):
    write_folders(root, ("ink_train", "ink_test", "train_station"))
    [warning] = add(root).warnings
    assert warning.startswith("ink_test, ink_train count as different domains")


def test_two_spellings_of_a_number_in_one_domain_are_two_classes(root, add):
    rows = write_folders(root, classes=("007", "7", "8"))
    added = add(root)
    assert added.classes == ["007", "7", "8"]
    assert added.warnings == ["These count as different classes: 007, 7."]
    (root / "set.csv").write_text("path,label,domain\n" + "\n".join(map(",".join, rows)))
    assert add(root / "set.csv").fingerprints == added.fingerprints


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a/more.zip", ""),
        ("a/mine.txt", "cat/0.png 1\ncat/1.png 0\n"),
        ("splits/a_train.txt", "a/cat/0.png 1\n"),
        ("corrections.csv", "picture;animal\na/cat/0.png;dog\n"),
        ("b/index.tsv", "id\tlabel\n0\t1\n"),
        ("b/cat/annotations.json", "{}"),
        ("metadata.jsonl", "{cut"),
        ("features.parquet", "cut"),
    ],
)
def test_what_looks_like_images_or_labels_and_is_not_read_is_named(name, text, root, add):
    write_folders(root)
    expected = add(root).fingerprints
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(text)
    added = add(root)
    [warning] = added.warnings
    assert added.fingerprints == expected
    assert f"are not read: {root / name}" in warning
