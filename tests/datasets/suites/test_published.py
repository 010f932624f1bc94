"""What holds for each suite that is read from a publisher's own format."""

import pytest

from dabench.datasets.loading.splits import split_source, split_target
from dabench.datasets.registry import find_tasks
from dabench.datasets.store.store import Store, read_manifest
from support.tiny_published import SUITES, prepare_tiny


@pytest.mark.parametrize("name", SUITES)
def test_every_protocol_of_every_task_has_images_to_train_on_and_to_score(name, tmp_path):
    prepare_tiny(name, tmp_path / "data", tmp_path)
    suite, tasks = find_tasks(name, tmp_path / "data")
    for domain in {domain for task in tasks for domain in task.domains}:
        store = Store.open(tmp_path / "data", read_manifest(tmp_path / "data", name, domain))
        assert len(store) >= 10
        assert (store.poses is not None) == ("angle_error" in suite.metrics)
        for protocol in suite.protocols.values():
            assert all(split_source(store, protocol, 0) + split_target(store, protocol, 0))
