import gzip
import re

import numpy as np
import pytest

from dabench.datasets.loading.splits import split_target
from dabench.datasets.registry import find_tasks
from dabench.datasets.suites.digits import SUITE
from dabench.errors import InputError
from support import published_files as files
from support.tiny_published import all_pixels, holds_exactly, prepared

WRITERS = {
    "mnist": files.write_mnist,
    "usps": files.write_usps,
    "svhn": files.write_svhn,
    "mnist_m": files.write_mnist_m,
    "syn_numbers": files.write_syn_numbers,
}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def read(tmp_path, source):
    return lambda domain: prepared(f"digits/{domain}", tmp_path / "data", source)


@pytest.mark.parametrize("domain", WRITERS)
def test_the_publishers_files_give_their_images_digits_and_splits(domain, source, read):
    written = WRITERS[domain](source)
    store = read(domain)
    assert holds_exactly(store, written)
    assert store.manifest.origin == "modified"


@pytest.mark.parametrize("spelling", ["-idx", ".idx"])
def test_unpacked_mnist_in_torchvisions_folder_is_not_taken_for_its_lookalikes(
    spelling, source, read
):
    files.write_mnist(source / "FashionMNIST/raw", train=11)
    files.write_mnist(source / "KMNIST/raw", train=12)
    written = files.write_mnist(source / "MNIST/raw")
    for path in list(source.glob("MNIST/raw/*.gz")):
        files.write(
            path.parent / path.stem.replace("-idx", spelling), gzip.decompress(path.read_bytes())
        )
        path.unlink()
    assert holds_exactly(read("mnist"), written)


@pytest.mark.parametrize("domain", ["mnist", "usps"])
def test_tllibs_image_lists_give_the_same_domain(domain, source, read, tmp_path):
    written = WRITERS[domain](tmp_path / "elsewhere")
    for split, (images, labels) in written.items():
        for i, image in enumerate(images):
            files.write(source / f"{domain}_{split}_image/{i}.png", image)
        lines = (f"{domain}_{split}_image/{i}.png {label}\n" for i, label in enumerate(labels))
        files.write(source / f"image_list/{domain}_{split}.txt", "".join(lines))
    assert holds_exactly(read(domain), written)


def test_usps_as_a_table_counts_digits_from_zero(source, read, tmp_path):
    written = files.write_usps(tmp_path / "elsewhere")
    source.mkdir()
    for split, (images, labels) in written.items():
        table = np.column_stack([labels, images.reshape(-1, 256) / 127.5 - 1])
        np.savetxt(source / f"zip.{split}.gz", table, "%.4f")
    assert holds_exactly(read("usps"), written)


def test_a_list_saved_on_windows_gives_the_same_domain(source, read):
    written = files.write_mnist_m(source)
    path = source / "mnist_m/mnist_m_train_labels.txt"
    files.write(path, "\ufeff" + path.read_text().replace(" ", "\t").replace("\n", " \r\n\r\n"))
    assert holds_exactly(read("mnist_m"), written)


@pytest.mark.parametrize("line", ["00000001.png", "00000001.png one", "00000001.png -1"])
def test_a_bad_line_is_named_by_its_number(line, source, read):
    files.write_mnist_m(source)
    files.write(source / "mnist_m/mnist_m_test_labels.txt", f"00000000.png 0\n\n{line}\n")
    with pytest.raises(InputError, match=r"mnist_m_test_labels\.txt, line 3"):
        read("mnist_m")


DAMAGE = {
    "cut": lambda content: content[: len(content) // 2 + 3],
    "empty": lambda content: b"",
    "web page": lambda content: b"<!DOCTYPE html><html>Quota exceeded</html>" * 10,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("domain", "name"),
    [
        ("mnist", "train-images-idx3-ubyte.gz"),
        ("mnist", "t10k-labels-idx1-ubyte.gz"),
        ("usps", "usps.t.bz2"),
        ("svhn", "test_32x32.mat"),
        ("mnist_m", "mnist_m/mnist_m_train_labels.txt"),
    ],
)
def test_a_damaged_file_is_named(domain, name, damage, source, read):
    WRITERS[domain](source)
    files.write(source / name, DAMAGE[damage]((source / name).read_bytes()))
    with pytest.raises(InputError, match=re.escape(name)):
        read(domain)


def test_mnist_labels_of_the_other_split_are_refused(source, read):
    files.write_mnist(source)
    labels = (source / "t10k-labels-idx1-ubyte.gz").read_bytes()
    files.write(source / "train-labels-idx1-ubyte.gz", labels)
    with pytest.raises(InputError, match="10 labels for 20 images"):
        read("mnist")


def test_mnist_bsds_is_each_binarised_digits_distance_from_a_patch_of_a_training_photo(
    source, read
):
    written = files.write_mnist(source)
    files.write_bsds(source)
    files.write(source / "BSR/BSDS500/data/images/train/Thumbs.db", b"not a photo")
    read("mnist")

    store = read("mnist_bsds")

    greys = []
    for name, image, label in zip(store.names, all_pixels(store), store.labels, strict=True):
        split, index = name.split("/")
        digit, digit_label = (array[int(index)] for array in written[split])
        binary = 255 * (digit[..., None] > 0)
        [grey] = [g for g in (60, 130, 200) if (image == abs(binary - g)).all()]
        greys.append(grey)
        assert label == digit_label
    assert set(greys) == {60, 200}
    assert (store.manifest.counts, store.manifest.origin) == ({"train": 20, "test": 10}, "stand_in")


def test_addas_samples_scale_down_with_a_subset_and_are_the_scored_images(source, read):
    files.write_mnist(source, train=600)
    adapted, scored = split_target(read("mnist"), SUITE.protocols["adda"], seed=0)
    assert len(adapted) == 20
    assert set(scored.rows) == set(adapted.rows)


def test_tuning_scores_no_test_image_and_none_that_is_adapted_on(source, read):
    files.write_usps(source)
    store = read("usps")
    adapted, scored = split_target(store, SUITE.protocols["tuning"], seed=0)
    assert set(store.splits[scored.rows]) == {"train"}
    assert not set(scored.rows) & set(adapted.rows)


@pytest.mark.parametrize(
    ("task", "backbone", "size"),
    [
        ("usps:mnist", "dann_mnist_norm", 28),
        ("mnist:mnist_bsds", "dann_mnist_norm", 28),
        ("svhn:mnist", "dann_svhn", 32),
        ("font_numbers:svhn", "dann_svhn", 32),
    ],
)
def test_each_pair_gets_its_recipes_network(task, backbone, size, tmp_path):
    suite, [found] = find_tasks(f"digits/{task}", tmp_path)
    recipe = suite.recipe_for(found)
    assert (recipe.backbone, recipe.image_size) == (backbone, size)
