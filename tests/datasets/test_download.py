import hashlib
import shutil
from functools import partial
from pathlib import Path

import pytest

from dabench.datasets import download
from dabench.datasets.class_folders import read_class_folders
from dabench.datasets.prepare import DOWNLOADS, Options, prepare, prepare_each
from dabench.datasets.store import read_manifest
from dabench.datasets.suite import Domain, PublishedFile
from dabench.errors import InputError
from support.file_server import Answer, serving
from support.own_images import write_folders
from support.stores import CLASSES, toy_suite

PAGE = b"\n<!DOCTYPE html><html><body>Too many users have viewed this file</body></html>"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSES", (0,) * len(download.PAUSES))
    with serving() as running:
        yield running


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    write_folders((folder := tmp_path_factory.mktemp("published")) / "toy", classes=CLASSES)
    return Path(shutil.make_archive(folder / "toy", "gztar", folder, "toy")).read_bytes()


def md5(content):
    return f"md5:{hashlib.md5(content).hexdigest()}"


def suite_at(*urls, checksum=None):
    files = (PublishedFile("toy.tar.gz", checksum, urls),)
    read = partial(read_class_folders, classes=CLASSES)
    return toy_suite(*(Domain(d, partial(read, domain=d), files, {"train": 6}) for d in "ab"))


def test_a_good_download_is_official_and_is_fetched_once(server, archive, tmp_path):
    suite = suite_at(server.offer("toy", Answer(archive)), checksum=md5(archive))
    manifests = [prepare(suite, domain, tmp_path) for domain in "aba"]
    assert [(m.origin, m.counts) for m in manifests] == [("official", {"train": 6})] * 3
    assert server.asked == ["/toy"]


@pytest.mark.parametrize(
    ("fault", "has_checksum", "cause"),
    [
        ("404", True, "the server answered 404"),
        ("cut", True, "the transfer was cut short"),
        ("cut", False, "the transfer was cut short"),
        ("cut unnoticed", True, "the checksum differs"),
        ("cut unnoticed", False, "the server states no length"),
        ("page", True, "a web page"),
        ("page", False, "a web page"),
        ("empty", False, "a web page or nothing"),
        ("other bytes", True, "the checksum differs"),
        ("other bytes", False, "Cannot unpack"),
    ],
)
def test_a_bad_answer_is_explained_leaves_nothing_and_a_retry_works(
    fault, has_checksum, cause, server, archive, tmp_path
):
    answer = {
        "404": Answer(status=404),
        "cut": Answer(archive, cut=True),
        "cut unnoticed": Answer(archive, cut=True, states_length=False),
        "page": Answer(PAGE),
        "empty": Answer(),
        "other bytes": Answer(b'{"error": "quota"}'),
    }[fault]
    url, checksum = server.offer("toy", answer), md5(archive) if has_checksum else None
    suite = suite_at(url, checksum=checksum)
    with pytest.raises(InputError, match=cause) as error:
        prepare(suite, "a", tmp_path)
    assert f"toy.tar.gz ({checksum or 'no known checksum'}) from {url}" in str(error.value)
    assert "dabench data prepare toy --from PATH" in str(error.value)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {".lock"}

    server.offer("toy", Answer(archive))
    assert prepare(suite, "a", tmp_path).origin == "official"


def test_the_next_mirror_is_tried_at_once(server, archive, tmp_path):
    urls = [server.offer("1", Answer(status=404)), server.offer("2", Answer(PAGE))]
    suite = suite_at(*urls, server.offer("3", Answer(archive)), checksum=md5(archive))
    assert prepare(suite, "a", tmp_path).origin == "official"
    assert server.asked == ["/1", "/2", "/3"]


def test_a_server_that_fails_twice_is_asked_a_third_time(server, archive, tmp_path):
    url = server.offer("toy", Answer(status=503), Answer(archive, cut=True), Answer(archive))
    assert prepare(suite_at(url), "a", tmp_path).counts == {"train": 6}


def test_a_dead_link_is_not_tried_again_for_each_domain(server, tmp_path):
    suite = suite_at(server.offer("toy", Answer(status=404)))
    outcomes = list(prepare_each(suite, ["a", "b"], tmp_path, None, Options()))
    assert [type(outcome) for outcome in outcomes] == [InputError] * 2
    assert len(server.asked) == 3


def test_what_a_killed_or_spoilt_download_left_is_replaced(server, archive, tmp_path):
    (folder := tmp_path / "toy" / DOWNLOADS).mkdir(parents=True)
    for name in ("toy.tar.gz", "tmp1a2b3c"):
        (folder / name).write_bytes(archive[:100])
    prepare(suite_at(server.offer("toy", Answer(archive)), checksum=md5(archive)), "a", tmp_path)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"toy.tar.gz": archive}


def test_a_file_without_a_direct_link_says_how_to_bring_it(tmp_path):
    with pytest.raises(InputError, match=r"(?s)no direct download.*md5:00.*--from PATH"):
        prepare(suite_at(checksum="md5:00"), "a", tmp_path)
    assert read_manifest(tmp_path, "toy", "a") is None
