import hashlib
import random
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from dabench.datasets.files import search as files
from dabench.datasets.formats.class_folders import read_class_folders
from dabench.datasets.prepare import addresses, download
from dabench.datasets.prepare.inventory import find_prepared
from dabench.datasets.prepare.prepare import DOWNLOADS, Options, prepare, prepare_each
from dabench.datasets.registry import built_in_suites
from dabench.datasets.store.store import read_manifest
from dabench.datasets.suite import Domain, PublishedFile
from dabench.errors import InputError
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.retry import RETRIES
from support.file_server import Answer, serving
from support.own_images import write_folders
from support.stores import CLASSES, toy_suite

PAGE = b"\n<!DOCTYPE html><html><body>Too many users have viewed this file</body></html>"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("dabench.retry.FIRST_PAUSE", 0)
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
def test_a_bad_answer_is_explained_is_not_kept_and_a_retry_works(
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
    kept = {path.suffix for path in tmp_path.rglob("[!.]*") if path.is_file()}
    assert kept <= ({".part", ".part-tag"} if fault == "cut" else set())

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
    assert len(server.asked) == RETRIES + 1


def test_what_a_killed_or_spoilt_download_left_is_replaced(server, archive, tmp_path):
    (folder := tmp_path / "toy" / DOWNLOADS).mkdir(parents=True)
    for name in ("toy.tar.gz", "toy.tar.gz.01234567.part"):
        (folder / name).write_bytes(archive[:100])
    prepare(suite_at(server.offer("toy", Answer(archive)), checksum=md5(archive)), "a", tmp_path)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"toy.tar.gz": archive}


@pytest.fixture
def fetch(server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "CHUNK", 100)

    def fetched(*answers, checksum=None):
        file = PublishedFile("big.tar", checksum, (server.offer("big", *answers),))
        return download.download(file, tmp_path).read_bytes()

    return fetched


BIG, OTHER = (random.Random(seed).randbytes(6400) for seed in (0, 1))


@pytest.mark.parametrize(("tag", "checksum"), [('"1"', None), ("", md5(BIG))])
def test_a_transfer_goes_on_as_often_as_it_gets_further(tag, checksum, fetch, server, tmp_path):
    whole = Answer(BIG, ranges=True, tag=tag)
    assert fetch(*[replace(whole, cut=True)] * 4, whole, checksum=checksum) == BIG
    assert server.starts == [0, 3200, 4800, 5600, 6000]
    assert [path.name for path in tmp_path.iterdir()] == ["big.tar"]


def test_the_next_command_goes_on_with_a_broken_download(fetch, server):
    whole = Answer(BIG, ranges=True, tag='"1"')
    with pytest.raises(InputError, match="503"):
        fetch(replace(whole, cut=True), Answer(status=503))
    assert fetch(whole) == BIG and server.starts[-1] == 3200


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ('"1"', Answer(OTHER, ranges=True, tag='"2"')),
        ("", Answer(OTHER, ranges=True)),
        ('"1"', Answer(OTHER, tag='"1"')),
        ('"1"', Answer(OTHER[:3200], ranges=True, tag='"1"')),
    ],
    ids=["changed", "no tag", "no ranges", "nothing left"],
)
def test_parts_that_may_not_belong_together_are_never_joined(first, then, fetch):
    assert fetch(Answer(BIG, cut=True, tag=first), then) == then.body


@pytest.fixture
def mirrored(server, archive, tmp_path):
    """A suite with known fingerprints, whose publisher is gone."""
    suite = suite_at(server.offer("toy", Answer(archive)), checksum=md5(archive))
    known = {d: prepare(suite, d, tmp_path / "first").fingerprint for d in "ab"}
    server.offer("toy", Answer(status=404))
    server.asked.clear()

    def with_mirrors(*bodies):
        mirrors = tuple(
            PublishedFile(f"{n}.tar.gz", urls=(server.offer(f"mirror{n}", Answer(body)),))
            for n, body in enumerate(bodies)
        )
        domains = (replace(d, fingerprint=known[d.name], mirrors=mirrors) for d in suite.domains)
        return replace(suite, domains=tuple(domains))

    return with_mirrors


def repacked(archive, folder, swap=False):
    """The same images in another archive. With `swap`, two of them change their classes."""
    folder.mkdir()
    (folder / "in.tar.gz").write_bytes(archive)
    shutil.unpack_archive(folder / "in.tar.gz", root := folder / "repository" / "data")
    if swap:
        one, other = (next(root.glob(f"toy/a/{name}/*")) for name in CLASSES[:2])
        contents = one.read_bytes(), other.read_bytes()
        other.write_bytes(contents[0])
        one.write_bytes(contents[1])
    return Path(shutil.make_archive(folder / "out", "gztar", folder, "repository")).read_bytes()


def test_a_mirror_is_believed_only_by_its_content(mirrored, server, archive, tmp_path, monkeypatch):
    false, true = (repacked(archive, tmp_path / str(swap), swap) for swap in (True, False))
    unpacked, unpack = [], files.unpack
    monkeypatch.setattr(files, "unpack", lambda *a: (unpacked.append(a[0].name), unpack(*a)))
    manifests = DataFolder(tmp_path).prepare(mirrored(b"junk", false, true), ["a", "b"])
    assert [manifest.origin for manifest in manifests] == ["official"] * 2
    assert server.asked == ["/toy"] * (RETRIES + 1) + ["/mirror0", "/mirror1", "/mirror2"]
    assert unpacked == ["0.tar.gz", "1.tar.gz", "2.tar.gz"]  # once, for both domains
    assert [path.name for path in (tmp_path / "toy" / DOWNLOADS).iterdir()] == ["2.tar.gz"]


def test_when_no_address_is_right_each_is_named_and_then_the_way_by_hand(
    mirrored, archive, tmp_path
):
    suite = mirrored(repacked(archive, tmp_path / "false", swap=True))
    story = r"(?s)toy: the server answered 404.*mirror0 .*another fingerprint.*--from PATH$"
    with pytest.raises(InputError, match=story):
        prepare(suite, "a", tmp_path)
    assert read_manifest(tmp_path, "toy", "a") is None


def test_data_becomes_official_when_its_fingerprint_becomes_known(mirrored, archive, tmp_path):
    repacked(archive, tmp_path / "copy")
    before = prepare(suite_at(), "a", tmp_path, tmp_path / "copy" / "repository")
    after = find_prepared(mirrored(), "a", tmp_path)
    assert (before.origin, after.origin, after.differences) == ("modified", "official", [])


def test_every_mirror_has_a_fingerprint_to_be_checked_by():
    mirrored = [d for suite in built_in_suites().values() for d in suite.domains if d.mirrors]
    assert mirrored and all(domain.fingerprint for domain in mirrored)


@pytest.mark.parametrize("whole", [False, True])
def test_maintainers_learn_which_addresses_fail(whole, mirrored, server, archive, tmp_path, capsys):
    suite = mirrored(PAGE, repacked(archive, tmp_path / "false", swap=True), archive)
    home = server.offer("home", Answer(PAGE))
    suite = replace(suite, domains=tuple(replace(d, homepage=home) for d in suite.domains))
    assert addresses.check([suite], whole) == 2 + whole
    lines = capsys.readouterr().out.splitlines()
    false = ": its a lacks the fingerprint of the published set" if whole else ""
    assert [(line.split()[0], line.rpartition("/")[2]) for line in lines] == [
        ("FAILED", "toy: the server answered 404"),
        ("FAILED", "mirror0: the server sent a web page or nothing, not the file"),
        ("FAILED" if whole else "ok", f"mirror1{false}"),
        ("ok", "mirror2"),
        ("ok", "home"),
    ]


def test_a_file_without_a_direct_link_says_how_to_bring_it(tmp_path):
    with pytest.raises(InputError, match=r"(?s)no direct download.*md5:00.*--from PATH"):
        prepare(suite_at(checksum="md5:00"), "a", tmp_path)
    assert read_manifest(tmp_path, "toy", "a") is None
