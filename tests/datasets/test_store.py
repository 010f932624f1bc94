import json
from dataclasses import replace

import numpy as np
import pytest

from dabench.datasets.store.store import Store, class_warnings, read_manifest
from dabench.datasets.suite import Example
from dabench.errors import InputError
from support.stores import all_pixels, make_store, numbered


@pytest.mark.parametrize("encoding", ["raw", "jpeg"])
@pytest.mark.parametrize("channels", [1, 3])
def test_each_row_keeps_its_own_pixels_label_and_name(encoding, channels, tmp_path):
    store = make_store(tmp_path, numbered(30, (8, 6, channels)), encoding=encoding)
    numbers = store.names.astype(int)
    assert sorted(numbers) == list(range(30))
    assert (store.labels == numbers % 3).all()
    rows = np.array([7, 0, 29, 7])
    assert store.pixels(rows).shape == (4, 8, 6, channels)
    assert (store.pixels(rows) == numbers[rows, None, None, None]).all()


def test_the_order_and_names_of_the_files_change_neither_rows_nor_fingerprint(tmp_path):
    examples = numbered(30)
    first = make_store(tmp_path / "1", examples)
    second = make_store(tmp_path / "2", [replace(e, name="x") for e in reversed(examples)])
    assert first.manifest.fingerprint == second.manifest.fingerprint
    assert (all_pixels(first) == all_pixels(second)).all()


@pytest.mark.parametrize(
    "change",
    [{"label": 1}, {"split": "test"}, {"pixels": np.full((8, 8, 3), 99, np.uint8)}],
    ids=["label", "split", "pixels"],
)
def test_a_changed_image_gives_a_new_fingerprint_and_supersedes_the_store(change, tmp_path):
    first, *others = numbered(6)
    before = make_store(tmp_path, [first, *others]).manifest
    after = make_store(tmp_path, [replace(first, **change), *others]).manifest
    assert before.fingerprint != after.fingerprint
    assert read_manifest(tmp_path, "toy", "a") == after
    with pytest.raises(InputError, match="prepared anew"):
        Store.open(tmp_path, before)


def test_the_manifest_gives_the_mean_and_range_of_the_pixels(tmp_path):
    manifest = make_store(tmp_path, numbered(11)[2:]).manifest
    assert (manifest.pixel_mean, manifest.pixel_range) == (6, [2, 10])


def test_a_class_that_a_split_lacks_is_a_warning(tmp_path):
    examples = numbered(6)
    examples[0] = replace(examples[0], split="test")
    warnings = class_warnings([make_store(tmp_path, examples).manifest])
    assert warnings == ["toy/a has no test images of dog, fox."]


def test_domains_of_different_class_maps_are_refused(tmp_path):
    manifest = make_store(tmp_path, numbered(3)).manifest
    with pytest.raises(InputError, match="different classes"):
        class_warnings([manifest, replace(manifest, classes=["dog", "cat", "fox"])])


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (Example(np.zeros((8, 8, 3), np.uint8), 3, name="x.png"), "x.png has the label '3'"),
        (Example(np.zeros((9, 8, 3), np.uint8), 0, name="x.png"), "x.png has shape"),
    ],
)
def test_an_image_that_does_not_fit_is_named(odd, message, tmp_path):
    with pytest.raises(InputError, match=message):
        make_store(tmp_path, [*numbered(3), odd])


@pytest.mark.parametrize("name", ["pixels.bin", "index.parquet", "manifest.json"])
def test_a_store_that_was_copied_in_part_is_named_as_damaged(name, tmp_path):
    manifest = make_store(tmp_path, numbered(6)).manifest
    [file] = tmp_path.glob(f"toy/*/{name}")
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        Store.open(tmp_path, manifest)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    make_store(tmp_path, numbered(3))
    (tmp_path / "toy/a.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade dabench"):
        read_manifest(tmp_path, "toy", "a")
