"""What the first release stored without checking it."""

import json
import shutil
from dataclasses import replace

import pytest

from dabench.datasets.prepare.inventory import describe
from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.registry import find_suite, find_tasks
from dabench.datasets.suite import Domain
from support.own_images import Added, write_folders


def rewrite(file, without=(), **changes):
    stored = json.loads(file.read_text()) | changes
    file.write_text(json.dumps({key: stored[key] for key in stored.keys() - set(without)}))


@pytest.mark.parametrize(
    ("published", "known", "data_format", "state"),
    [
        (4, "other", 1, "modified"),
        (4, "same", 1, "official"),
        (4, "none", 1, "official"),
        (5, "other", 1, "official"),  # only a checksum made other counts official
        (4, "other", 2, "official"),
    ],
)
def test_official_needs_evidence_in_old_manifests(published, known, data_format, state, tmp_path):
    write_folders(tmp_path / "files", ["photo"], ("dog", "horse"))
    pacs, data = find_suite("pacs", tmp_path), tmp_path / "data"
    own = prepare(pacs, "photo", data, tmp_path / "files").fingerprint
    rewrite(data / "pacs/photo.json", ["checksum"], origin="official", format=data_format)
    fingerprint = {"other": "0" * 16, "same": own, "none": ""}[known]
    photo = replace(pacs.domain("photo"), counts={"train": published}, fingerprint=fingerprint)
    built = Domain("built", photo.read, needs=("pacs/photo",), size=8)
    suite = replace(pacs, domains=(photo, built))
    assert describe(suite, photo, data, remote=False).state == state
    prepare(suite, "built", data, tmp_path / "files")
    rewrite(data / "pacs/built.json", ["checksum"], origin="official")
    assert describe(suite, built, data, remote=False).state == state


def test_an_old_suites_overlaps_are_called_unchecked(tmp_path):
    root, data = tmp_path / "files", tmp_path / "data"
    write_folders(root, "abc")
    shutil.copy(root / "a/cat/0.png", root / "b/cat/borrowed.png")
    Added(root, data)

    def warnings(name):
        suite, [task] = find_tasks(f"mine/{name}", data)
        return suite.warnings_for(task)

    assert len(warnings("a:b")) == 1 and not warnings("a:c")
    rewrite(data / "mine/_suite.json", ["shared_images"])
    [warning] = warnings("a:c")
    assert "did not check" in warning and warning.endswith(f"dabench data add mine {root}")
