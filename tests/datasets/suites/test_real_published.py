"""The real files of the digit, sign and LINEMOD suites, and what is built from them."""

from functools import cache
from itertools import islice

import numpy as np
import pytest

from dabench.datasets.files.search import Files
from dabench.datasets.loading.splits import split_source, split_target
from dabench.datasets.suites import digits, signs
from support.tiny_published import prepared

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def read(real_data, tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("real")
    return cache(lambda name, folder=None: prepared(name, data_dir, folder and real_data / folder))


def per_class(store, split="train"):
    """The counts of the classes that have images."""
    return np.unique(store.labels[store.splits == split], return_counts=True)[1].tolist()


def test_mnist_is_official_however_it_was_packed(read):
    manifest = read("digits/mnist", "mnist").manifest
    assert (manifest.counts, manifest.origin) == ({"train": 60_000, "test": 10_000}, "official")


@pytest.mark.parametrize(
    ("name", "folder", "counts", "classes"),
    [
        ("digits/usps", "usps", {"train": 7291, "test": 2007}, 10),
        ("digits/svhn", "svhn", {"train": 1347, "test": 486}, 10),
        ("digits/mnist_m", "mnist_m", {"train": 4000, "test": 2000}, 10),
        ("signs/syn_signs", "synsigns", {"train": 1982}, 43),
        ("signs/gtsrb", "gtsrb", {"train": 2000}, 43),
        ("signs/gtsrb_test", "gtsrb", {"train": 2000}, 43),
        ("linemod/synthetic", "linemod", {"train": 2530}, 5),
        ("linemod/real", "linemod", {"train": 1475}, 5),
    ],
)
def test_a_subset_or_a_converted_copy_gives_its_counts_and_is_marked(
    name, folder, counts, classes, read
):
    store = read(name, folder)
    assert (store.manifest.counts, store.manifest.origin) == (counts, "modified")
    assert len(per_class(store)) == classes


@pytest.mark.parametrize(
    ("domain", "split", "counts"),
    [
        ("usps", "train", [1194, 1005, 731, 658, 652, 556, 664, 645, 542, 644]),
        ("usps", "test", [359, 264, 198, 166, 200, 160, 170, 147, 166, 177]),
        ("svhn", "train", [84, 281, 175, 160, 147, 131, 102, 87, 99, 81]),
        ("svhn", "test", [26, 94, 85, 52, 48, 31, 50, 36, 27, 37]),
    ],
)
def test_labels_that_count_from_one_become_their_digits(domain, split, counts, read):
    assert per_class(read(f"digits/{domain}", domain), split) == counts


def test_addas_protocol_draws_2000_mnist_and_1800_usps_images(read):
    adda = digits.SUITE.protocols["adda"]
    for domain, count in {"mnist": 2000, "usps": 1800}.items():
        store = read(f"digits/{domain}", domain)
        assert sum(map(len, split_source(store, adda, seed=0))) == count
        assert [len(part) for part in split_target(store, adda, seed=0)] == [count, count]


@pytest.mark.parametrize(
    ("name", "folder", "counts", "origin"),
    [
        ("digits/mnist_bsds", "bsds500", {"train": 60_000, "test": 10_000}, "stand_in"),
        ("rotated_mnist/75", None, {"train": 11_666}, "official"),
        ("colored_mnist/plus90", None, {"train": 23_334}, "official"),
    ],
)
def test_a_domain_built_from_mnist_has_its_full_size(name, folder, counts, origin, read):
    read("digits/mnist", "mnist")
    manifest = read(name, folder).manifest
    assert (manifest.counts, manifest.origin) == (counts, origin)


def test_gtsrb_keeps_each_track_on_one_side(read):
    store = read("signs/gtsrb", "gtsrb")
    parts = split_target(store, signs.SUITE.protocols["default"], seed=0)
    adapted, scored = ({name.split("_")[0] for name in store.names[p.rows]} for p in parts)
    assert set(per_class(store)) == {46, 47}
    assert (len(adapted), len(scored), adapted & scored) == (708, 177, set())


def test_the_pictograms_are_found_beside_gtsrbs_archives(real_data, tmp_path):
    files = Files([real_data / "gtsrb"], tmp_path)
    drawn = np.array([e.pixels for e in islice(signs.read_template_signs(files), 43)])
    colours = dict(zip(signs.CLASSES, drawn[:, 8:32, 8:32].mean((1, 2)).argmax(1), strict=True))
    assert [colours[name] for name in ("stop", "no_entry", "turn_left", "keep_left")] == [
        0,
        0,
        2,
        2,
    ]


def test_linemods_photos_lie_near_the_poses_of_their_objects_renderings(read):
    real, synthetic = (read(f"linemod/{domain}", "linemod") for domain in ("real", "synthetic"))
    assert (per_class(real), per_class(synthetic)) == ([295] * 5, [506] * 5)
    agreement = np.abs(real.poses @ synthetic.poses.T) * (real.labels[:, None] == synthetic.labels)
    assert np.degrees(2 * np.arccos(agreement.max(1).clip(0, 1))).mean() < 10
