import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from dabench.datasets.formats.class_folders import read_class_folders
from dabench.datasets.prepare import decoding
from dabench.datasets.prepare.prepare import Options, prepare, prepare_each
from dabench.datasets.store.store import Store, read_manifest
from dabench.datasets.suite import Domain, Example, PublishedFile
from dabench.errors import InputError
from support.own_images import write_folders
from support.stores import CLASSES, make_store, numbered, toy_suite

HALF_WAY = """
import sys
from pathlib import Path
from support.stores import make_store, numbered

def read():
    yield from numbered(200)
    print("half way", flush=True)
    sys.stdin.read()

make_store(Path(sys.argv[1]), read())
"""


def contents(data_dir):
    return sorted(path.name for path in (data_dir / "toy").iterdir() if path.name != ".lock")


def test_an_interrupted_prepare_leaves_the_domain_as_it_was(tmp_path):
    def read():
        yield from numbered(20)
        raise KeyboardInterrupt

    before = make_store(tmp_path, numbered(3)).manifest
    with pytest.raises(KeyboardInterrupt):
        make_store(tmp_path, read())
    assert read_manifest(tmp_path, "toy", "a") == before
    assert contents(tmp_path) == [f"a-{before.fingerprint}", "a.json"]


def test_a_killed_prepare_looks_unprepared_and_the_next_clears_up(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command, pipe = [sys.executable, "-c", HALF_WAY, tmp_path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:
        assert process.stdout.readline() == b"half way\n"
        process.kill()
    assert list(tmp_path.rglob("pixels.bin"))
    assert read_manifest(tmp_path, "toy", "a") is None
    manifest = make_store(tmp_path, numbered(3)).manifest
    assert contents(tmp_path) == [f"a-{manifest.fingerprint}", "a.json"]


def test_concurrent_prepares_do_the_work_once(tmp_path, capsys):
    reads, together = [], threading.Barrier(4)

    def read(_):
        reads.append(1)
        time.sleep(0.3)
        return numbered(9)

    def run(_):
        together.wait()
        return prepare(toy_suite(Domain("a", read)), "a", tmp_path)

    with ThreadPoolExecutor(4) as pool:
        manifests = list(pool.map(run, range(4)))
    assert len(reads) == 1
    assert [len(Store.open(tmp_path, manifest)) for manifest in manifests] == [9] * 4
    assert "Waiting for another process" in capsys.readouterr().err


def test_a_domain_whose_store_was_deleted_is_prepared_again(tmp_path):
    suite = toy_suite(Domain("a", lambda _: numbered(3)))
    shutil.rmtree(tmp_path / f"toy/a-{prepare(suite, 'a', tmp_path).fingerprint}")
    assert len(Store.open(tmp_path, prepare(suite, "a", tmp_path))) == 3


def test_every_core_decodes_and_only_a_few_images_wait(monkeypatch):
    monkeypatch.setattr(decoding, "cpu_count", lambda: 3)
    started, together = [], threading.Barrier(3, timeout=10)

    def job(example):
        together.wait()
        return [example]

    def jobs():
        for example in numbered(90):
            started.append(example)
            yield partial(job, example)

    for done, image in enumerate(decoding.decode_all(jobs(), Domain("a", list), [])):
        assert image.example.name == str(done)
        assert len(started) - done <= 13
    assert done == 89


@pytest.fixture
def published(tmp_path):
    """A suite, with its folder `toy` and its archive `toy.zip` in `tmp_path`."""
    write_folders(tmp_path / "toy", classes=CLASSES)
    archive = Path(shutil.make_archive(tmp_path / "toy", "zip", tmp_path, "toy"))
    file = PublishedFile("toy.zip", f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}")
    read = partial(read_class_folders, domain="a", classes=CLASSES)
    return toy_suite(Domain("a", read, (file,), {"train": 6}))


def outcome(suite, source, **options):
    [result] = prepare_each(suite, ["a"], source.parent / "data", source, Options(**options))
    return result


def test_the_publishers_archive_is_official_under_any_name(published, tmp_path):
    renamed = (tmp_path / "toy.zip").rename(tmp_path / "toy (1).zip")
    assert outcome(published, renamed).origin == "official"


def test_a_folder_that_nothing_vouches_for_is_modified(published, tmp_path):
    folder, unchecked = tmp_path / "toy", "not read from a file with the checksum of toy.zip"
    assert outcome(published, folder).differences == [unchecked]
    no_checksum = toy_suite(replace(published.domains[0], files=(PublishedFile("toy.zip"),)))
    assert outcome(no_checksum, tmp_path / "toy.zip").origin == "modified"
    (folder / "a/cat/0.png").unlink()
    subset = outcome(published, folder)
    assert subset.origin == "modified"
    assert subset.differences == ["5 train images, where 6 were published", unchecked]


def test_data_with_the_published_fingerprint_is_official_however_packed(published, tmp_path):
    fingerprint = outcome(published, tmp_path / "toy.zip").fingerprint
    suite = toy_suite(replace(published.domains[0], fingerprint=fingerprint))
    assert outcome(suite, tmp_path / "toy").origin == "official"
    shutil.copy(tmp_path / "toy/b/cat/0.png", tmp_path / "toy/a/cat/0.png")
    assert outcome(suite, tmp_path / "toy").origin == "modified"


def test_an_unreadable_image_stops_a_published_set_unless_skipped(published, tmp_path):
    (tmp_path / "toy/a/cat/empty.png").touch()
    assert "a/cat/empty.png: empty" in str(outcome(published, tmp_path / "toy"))
    manifest = outcome(published, tmp_path / "toy", skip_unreadable=True)
    assert (manifest.skipped, manifest.origin) == (1, "modified")


def test_a_domain_is_built_on_one_that_it_needs_and_inherits_its_mark(tmp_path):
    def invert(files):
        return [Example(255 - files.prepared("toy/a").pixels(np.arange(1))[0], 0)]

    a = Domain("a", lambda _: numbered(1), counts={"train": 2})
    manifest = prepare(toy_suite(a, Domain("b", invert, needs=("toy/a",))), "b", tmp_path)
    assert manifest.pixel_range == [255, 255]
    assert manifest.differences == ["built from a modified toy/a"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "does not exist"),
        ("toy.rar", "Unpack it and give the folder"),
        ("toy/b", "no folder 'a' with class folders such as 'cat'"),
    ],
)
def test_a_wrong_path_is_explained(name, message, published, tmp_path):
    (tmp_path / "toy.rar").touch()
    with pytest.raises(InputError, match=message):
        prepare(published, "a", tmp_path / "data", tmp_path / name)


def test_the_users_own_archive_is_kept_though_it_is_damaged(published, tmp_path):
    (tmp_path / "toy.zip").write_bytes(b"PK")
    assert "Cannot unpack" in str(outcome(published, tmp_path / "toy.zip"))
    assert (tmp_path / "toy.zip").read_bytes() == b"PK"


def test_a_data_folder_that_cannot_be_written_is_explained(published, tmp_path):
    with pytest.raises(InputError, match="Cannot prepare toy in"):
        prepare(published, "a", tmp_path / "toy.zip", tmp_path / "toy")
