from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dabench.datasets.loading.splits import inductive, split_source, split_target
from dabench.datasets.suite import Protocol
from dabench.errors import InputError
from support.own_images import Added, write_folders
from support.stores import all_pixels, make_store, numbered

PROTOCOL = Protocol(scored="rest", adapted=0.8, validation=0.2)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """100 training images in groups of five, and 20 test images."""
    examples = [
        replace(example, group=f"g{i // 5}", split="train" if i < 100 else "test")
        for i, example in enumerate(numbered(120))
    ]
    return make_store(tmp_path_factory.mktemp("data"), examples)


def rows(store, protocol=PROTOCOL, seed=0):
    parts = split_source(store, protocol, seed) + split_target(store, protocol, seed)
    return [part.rows.tolist() for part in parts]


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(seed=st.integers(0, 2**40), share=st.floats(0.001, 0.999), by_group=st.booleans())
def test_a_split_deals_each_training_image_to_one_side(store, seed, share, by_group):
    protocol = Protocol("rest", adapted=share, validation=share, by_group=by_group)
    for first, second in (split_source(store, protocol, seed), split_target(store, protocol, seed)):
        assert len(first) and len(second)
        assert sorted([*first.rows, *second.rows]) == list(np.flatnonzero(store.splits == "train"))
        if by_group:
            assert not set(store.groups[first.rows]) & set(store.groups[second.rows])


def test_the_seed_decides_the_split(store):
    assert rows(store, seed=1) == rows(store, seed=1) != rows(store, seed=2)


def test_the_protocol_decides_the_sizes_and_what_is_scored(store):
    assert list(map(len, rows(store))) == [80, 20, 80, 20]
    assert list(map(len, rows(store, Protocol(shares={"a": 0.5})))) == [45, 5, 50, 20]
    _, scored = split_target(store, Protocol(), 0)
    assert set(store.splits[scored.rows]) == {"test"}
    adapted, scored = split_target(store, Protocol(scored="adapted", adapted=0.8), 0)
    assert len(scored) == 80 and (adapted.rows == scored.rows).all()


def test_a_method_that_trains_on_target_labels_is_scored_on_other_images(store):
    known, scored = split_target(store, inductive(Protocol(scored="adapted")), 0)
    assert (len(known), len(scored)) == (80, 20)
    assert not set(known.rows) & set(scored.rows)


def test_no_split_reads_a_label_or_a_file_name(store, monkeypatch):
    expected = rows(store)
    monkeypatch.setattr(store, "labels", None)
    monkeypatch.setattr(store, "names", None)
    assert rows(store) == expected


def test_moving_images_between_class_folders_changes_neither_rows_nor_splits(tmp_path):
    write_folders(root := tmp_path / "images", each=10)
    before = Added(root, tmp_path / "before").stores["b"]
    for i in range(6):
        (root / f"b/cat/{i}.png").rename(root / f"b/dog/moved{i}.png")
    after = Added(root, tmp_path / "after").stores["b"]
    assert (before.labels != after.labels).sum() == 6
    assert (all_pixels(before) == all_pixels(after)).all()
    assert rows(before) == rows(after)


def test_a_domain_too_small_for_its_protocol_is_named(tmp_path):
    store = make_store(tmp_path, numbered(1))
    with pytest.raises(InputError, match="toy/a has too few images"):
        split_source(store, Protocol(), 0)
    with pytest.raises(InputError, match="toy/a has no images to score"):
        split_target(store, Protocol(), 0)
