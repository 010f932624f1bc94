import shutil
from itertools import islice

import numpy as np
import pytest

from dabench.datasets.files.search import Files
from dabench.datasets.loading.splits import split_target
from dabench.datasets.suites.signs import SUITE, read_template_signs
from dabench.errors import InputError
from support import published_files as files
from support.tiny_published import all_pixels, holds_exactly, prepared

IMAGES = "GTSRB/Final_Training/Images"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def read(tmp_path, source):
    return lambda domain, at="": prepared(f"signs/{domain}", tmp_path / "data", source / at)


def test_syn_signs_takes_the_second_field_as_the_class(source, read):
    written = files.write_syn_signs(source)
    assert holds_exactly(read("syn_signs"), written)


@pytest.mark.parametrize("level", ["", "GTSRB", IMAGES])
def test_gtsrb_is_cut_to_each_signs_region(level, source, read):
    written = files.write_gtsrb(source)
    assert holds_exactly(read("gtsrb", level), written)


def test_torchvisions_smaller_gtsrb_is_read_only_without_the_whole_one(source, read):
    smaller = files.write_gtsrb(source, "GTSRB/Training", tracks=2)
    assert holds_exactly(read("gtsrb"), smaller)
    whole = files.write_gtsrb(source)
    assert holds_exactly(read("gtsrb"), whole)


def test_the_official_test_images_are_a_domain_of_their_own(source, read):
    training = files.write_gtsrb(source)
    written = files.write_gtsrb_test(source)
    store = read("gtsrb_test")
    assert holds_exactly(store, written)
    assert len(set(store.groups)) == 2
    assert holds_exactly(read("gtsrb"), training)


def test_a_table_saved_by_a_spreadsheet_gives_the_same_domain(source, read):
    written = files.write_gtsrb(source)
    table = source / IMAGES / "00021/GT-00021.csv"
    files.write(table, "\ufeff" + table.read_text().replace(";", ",") + "\n")
    assert holds_exactly(read("gtsrb"), written)


def test_a_cut_or_missing_table_is_named(source, read):
    files.write_gtsrb(source)
    table = source / IMAGES / "00021/GT-00021.csv"
    files.write(table, table.read_text()[:-9])
    with pytest.raises(InputError, match=r"GT-00021\.csv, line 16"):
        read("gtsrb")
    table.unlink()
    with pytest.raises(InputError, match=r"GT-00021\.csv"):
        read("gtsrb")


def test_every_unreadable_sign_is_named(source, read):
    files.write_gtsrb(source)
    files.write(source / IMAGES / "00000/00001_00002.ppm", b"")
    (source / IMAGES / "00042/00004_00000.ppm").unlink()
    with pytest.raises(InputError, match=r"(?s)00001_00002\.ppm.*00004_00000\.ppm"):
        read("gtsrb")


def test_no_physical_sign_is_on_both_sides_except_in_the_papers_splits(source, read):
    files.write_gtsrb(source)
    store = read("gtsrb")

    def split(protocol, seed):
        adapted, scored = split_target(store, SUITE.protocols[protocol], seed)
        left, right = ({n[:11] for n in store.names[part.rows]} for part in (adapted, scored))
        return len(adapted), len(scored), bool(left & right)

    for seed in range(10):
        assert split("default", seed) == (36, 9, False)
        assert split("dann", seed) == (36, 9, True)
        assert split("dsn", seed) == (1, 44, True)


def test_other_classes_in_the_tables_change_no_order_and_no_track(source, read):
    files.write_gtsrb(source)
    store = read("gtsrb")
    pixels, groups, labels = all_pixels(store), store.groups, store.labels
    for table in source.rglob("*.csv"):
        header, *rows = table.read_text().splitlines()
        rows = [f"{row.rpartition(';')[0]};{7 * i % 43}" for i, row in enumerate(rows)]
        files.write(table, "\n".join([header, *rows]))
    store = read("gtsrb")
    assert (store.labels != labels).any()
    assert (all_pixels(store) == pixels).all()
    assert (store.groups == groups).all()


def test_template_signs_show_the_pictogram_of_their_class_and_repeat(source, tmp_path):
    files.write_pictograms(source / "Meta")
    for number in range(50):  # another set's numbered images
        files.write(source / f"A/{number}.png", files.noise("other", 4, 4, 3))

    first, second = (
        list(islice(read_template_signs(Files([source], tmp_path)), 86)) for _ in range(2)
    )

    assert np.bincount([example.label for example in first]).tolist() == [2] * 43
    assert all(e.pixels[10:30, 10:30].mean((0, 1)).argmax() == e.label % 3 for e in first)
    assert len({example.pixels.tobytes() for example in first}) == 86
    assert all((a.pixels == b.pixels).all() for a, b in zip(first, second, strict=True))


def test_a_missing_pictogram_is_refused_rather_than_shifting_the_classes(source, read):
    files.write_pictograms(source)
    shutil.move(source / "7.png", source / "seven.png")
    with pytest.raises(InputError, match="43 pictograms"):
        read("template_signs")
