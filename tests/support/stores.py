"""Prepared domains of made-up images."""

import json

import numpy as np

from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.store.store import Store
from dabench.datasets.suite import Domain, Example, Recipe, Suite

CLASSES = ("cat", "dog", "fox")


def toy_suite(*domains):
    return Suite("toy", "", CLASSES, domains, ("a:b",), Recipe("lenet", 8, 1, 4, 0.1))


def numbered(count, shape=(8, 8, 3)):
    """Image i is i everywhere, and of class i % 3."""
    return [Example(np.full(shape, i, np.uint8), i % 3, name=str(i)) for i in range(count)]


def make_store(data_dir, examples, name="a", **options):
    """Prepared anew at every call."""
    data_dir.mkdir(exist_ok=True)
    suite = toy_suite(Domain(name, lambda _: examples, **options))
    return Store.open(data_dir, prepare(suite, name, data_dir, source=data_dir))


def write_as_first_release(data_dir):
    """Rewrites every manifest without the fields that the first release did not have."""
    for path in data_dir.rglob("*.json"):
        fields = json.loads(path.read_text())
        for name in ("version", "needed_versions", "index_sha256", "checksum"):
            fields.pop(name, None)
        path.write_text(json.dumps(fields))


def all_pixels(store):
    return store.pixels(np.arange(len(store)))


def labels_by_name(store):
    classes = [*store.manifest.classes, None]  # no label is -1
    return {name: classes[label] for name, label in zip(store.names, store.labels, strict=True)}
