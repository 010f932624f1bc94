"""What holds for each suite that is read from a publisher's own format."""

import pytest

from dabench.datasets.registry import find_tasks
from dabench.datasets.splits import split_source, split_target
from dabench.datasets.store import Store, read_manifest
from support.tiny_published import SUITES, prepare_tiny, prepared


@pytest.mark.parametrize("name", SUITES)
def test_every_protocol_of_every_task_has_images_to_train_on_and_to_score(name, tmp_path):
    prepare_tiny(name, tmp_path / "data", tmp_path)
    suite, tasks = find_tasks(name, tmp_path / "data")
    for domain in {domain for task in tasks for domain in task.domains}:
        store = Store.open(tmp_path / "data", read_manifest(tmp_path / "data", name, domain))
        assert len(store) >= 10
        assert (store.poses is not None) == ("angle_error" in suite.metrics)
        for protocol in suite.protocols.values():
            if domain not in protocol.shares:  # a thirtieth of so few images is too little
                assert all(split_source(store, protocol, 0) + split_target(store, protocol, 0))


@pytest.mark.parametrize(
    ("name", "folder", "counts", "classes"),
    [
        ("digits/svhn", "svhn", {"train": 1347, "test": 486}, 10),
        ("digits/mnist_m", "mnist_m", {"train": 4000, "test": 2000}, 10),
        ("signs/syn_signs", "synsigns", {"train": 1982}, 43),
        ("signs/gtsrb", "gtsrb", {"train": 2000}, 43),
        ("signs/gtsrb_test", "gtsrb", {"train": 2000}, 43),
        ("linemod/synthetic", "linemod", {"train": 2530}, 5),
        ("linemod/real", "linemod", {"train": 1475}, 5),
    ],
)
def test_a_real_subset_gives_its_counts_and_is_marked(
    name, folder, counts, classes, real_data, tmp_path
):
    store = prepared(name, tmp_path, real_data / folder)
    assert (store.manifest.counts, store.manifest.origin) == (counts, "modified")
    assert len(set(store.labels)) == classes
