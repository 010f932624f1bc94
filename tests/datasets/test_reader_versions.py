"""Prepared data is reused until its reader's version rises, so output and version move together."""

import hashlib
import json
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from dabench.datasets.files.search import Files
from dabench.datasets.prepare.decoding import decode_all
from dabench.datasets.prepare.prepare import Options, prepare, prepare_each
from dabench.datasets.registry import built_in_suites
from dabench.datasets.store.store import read_manifest
from dabench.datasets.suite import Domain, Example, PublishedFile
from dabench.orchestrator.workspace.data_folder import DataFolder
from support import published_files, tiny_folders, tiny_published
from support.own_images import Added, write_folders
from support.stores import all_pixels, numbered, toy_suite, write_as_first_release

PINS = json.loads(Path(__file__).with_name("reader_pins.json").read_text())
DOMAINS = [f"{s.name}/{d.name}" for s in built_in_suites().values() for d in s.domains]
# These neither resample nor decode JPEG, so their pixels are the same to the bit on any machine.
EXACT = (
    *("digits/mnist", "digits/usps", "digits/svhn", "digits/syn_numbers"),
    *("signs/syn_signs", "signs/gtsrb", "signs/gtsrb_test"),
    *("colored_mnist/plus90", "colored_mnist/plus80", "colored_mnist/minus90"),
)


@pytest.fixture(scope="module")
def tiny_files(tmp_path_factory):
    """The files of a suite, written when first asked for."""
    root = tmp_path_factory.mktemp("published")
    published_files.write_mnist(root / "mnist")
    mnist = tiny_published.prepared("digits/mnist", root / "data", root / "mnist")

    def files_of(suite):
        if not (folder := root / suite).exists():
            folder.mkdir()
            if suite in tiny_folders.SUITES:
                tiny_folders.write_tiny(suite, folder)
            else:
                for write in tiny_published.WRITERS[suite]:
                    write(folder)
        files = Files([folder], root / "scratch" / suite)
        files.stores = {"digits/mnist": mnist}
        return files

    return files_of


def summary(version, facts, images, exact):
    """Facts are compared exactly. Pixel statistics allow for another JPEG or font library."""
    pixels = np.array(images, np.float32)
    if exact:
        facts = [*facts, hashlib.sha256(pixels).hexdigest()]
    _, height, width, _ = pixels.shape
    signs = np.where(np.arange(len(pixels)) % 2, -1, 1)[:, None, None, None]
    corner = pixels[:, : height // 2, : width // 3]
    statistics = [
        *pixels.mean((0, 1, 2), dtype=float),
        corner.mean(dtype=float),
        (signs * corner).mean(dtype=float),
        np.abs(np.diff(pixels, axis=2)).mean(dtype=float),
    ]
    return {
        "version": version,
        "facts": hashlib.sha256(repr([pixels.shape, facts]).encode()).hexdigest()[:12],
        "pixels": [round(float(value), 2) for value in statistics],
    }


def summary_of_reader(name, tiny_files):
    suite = built_in_suites()[name.split("/")[0]]
    domain = suite.domain(name.split("/")[1])
    items = islice(domain.read(tiny_files(suite.name)), 12)
    decoded = list(decode_all(items, replace(domain, encoding="raw"), []))
    facts = [suite.classes, domain.encoding]
    for example in (image.example for image in decoded):
        pose = [round(1000 * value) for value in example.pose or ()]
        facts.append((str(example.label), str(example.split), example.group, pose))
    images = [np.frombuffer(image.content, np.uint8).reshape(image.shape) for image in decoded]
    return summary(domain.version, facts, images, name in EXACT)


def assert_pinned(name, found):
    pinned, line = PINS.get(name, {}), f'"{name}": {json.dumps(found)}'
    assert pinned.get("version") == found["version"], f"Put this in reader_pins.json: {line}"
    advice = f"The output of {name} has changed. Raise its version, so that users prepare it again."
    assert found["facts"] == pinned["facts"], advice
    assert found["pixels"] == pytest.approx(pinned["pixels"], abs=0.25), advice


@pytest.mark.parametrize("name", DOMAINS)
def test_a_readers_output_changes_only_with_its_version(name, tiny_files):
    assert_pinned(name, summary_of_reader(name, tiny_files))


def test_what_data_add_stores_changes_only_with_its_version(tmp_path):
    write_folders(tmp_path / "mine", domains=("a/train", "a/val", "a/test", "b"))
    store = Added(tmp_path / "mine", tmp_path / "data").stores["a"]
    rows = np.argsort(store.names)
    facts = [store.manifest.classes, store.labels[rows].tolist(), store.splits[rows].tolist()]
    found = summary(store.manifest.version, facts, all_pixels(store)[rows], exact=False)
    assert_pinned("data add", found)


def chain(version, **options):
    """The domain a has as many images as its version says. b is built on a, and c on b."""

    def copy_of(name):
        return lambda files: [Example(image, 0) for image in all_pixels(files.prepared(name))]

    return toy_suite(
        Domain("a", lambda _: numbered(version), version=version, **options),
        Domain("b", copy_of("toy/a"), needs=("toy/a",)),
        Domain("c", copy_of("toy/b"), needs=("toy/b",)),
    )


def test_data_of_the_first_release_is_version_one_and_is_reused(tmp_path):
    before = prepare(chain(1), "c", tmp_path)
    write_as_first_release(tmp_path)
    written = (tmp_path / "toy/c.json").read_bytes()
    after = prepare(chain(1), "c", tmp_path)
    assert (after.fingerprint, after.version) == (before.fingerprint, 1)
    assert (tmp_path / "toy/c.json").read_bytes() == written


@pytest.mark.parametrize("first_release", [False, True])
def test_a_newer_reader_prepares_its_domain_again_and_all_built_on_it(first_release, tmp_path):
    prepare(chain(1), "c", tmp_path)
    if first_release:
        write_as_first_release(tmp_path)
    folder = DataFolder(tmp_path)
    assert [folder.prepared(chain(2), name) for name in "abc"] == [None] * 3
    assert folder.prepare(chain(2), ["c"])[0].counts == {"train": 2}
    assert [folder.prepared(chain(2), name).counts for name in "abc"] == [{"train": 2}] * 3


@pytest.mark.parametrize("urls", [(), ("http://127.0.0.1:9/a.zip",)])
def test_outdated_data_from_the_users_files_opens_with_a_warning(urls, tmp_path, capsys):
    files = (PublishedFile("a.zip", urls=urls),)
    old, new = chain(1, files=files), chain(2, files=files)
    before = prepare(old, "a", tmp_path, source=tmp_path)
    prepare(old, "b", tmp_path)
    for name in "ab":
        [used] = DataFolder(tmp_path).prepare(new, [name])
        assert (used.counts, used.origin) == ({"train": 1}, "modified")
        assert f"toy/{name} was prepared by an older reader" in capsys.readouterr().err
    assert DataFolder(tmp_path).prepared(new, "a") == before
    assert "data prepare toy/a --from PATH" in capsys.readouterr().err
    assert read_manifest(tmp_path, "toy", "a") == before
    [manifest] = prepare_each(new, ["a"], tmp_path, tmp_path, Options())
    assert (manifest.version, prepare(new, "b", tmp_path).counts) == (2, {"train": 2})


def test_a_users_outdated_suite_is_listed_as_such(data, tmp_path, monkeypatch):
    write_folders(tmp_path / "pets")
    data("add", "pets", "pets")
    monkeypatch.setattr("dabench.datasets.user_suite.READER_VERSION", 99)
    out, err = data("list", "pets")
    assert out.count("outdated") == 2
    assert f"dabench data add pets {tmp_path / 'pets'}" in err
    assert "older reader" in data("show", "pets", code=2).err
