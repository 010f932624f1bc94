"""Suites prepared from a few small files in their publishers' formats."""

from functools import partial

import numpy as np

from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.registry import find_suite, find_tasks
from dabench.datasets.store.store import Store
from support import published_files as files

_enough_to_deal = partial(files.write_mnist, train=110)
WRITERS = {
    "quickstart": (),
    "digits": (
        *(_enough_to_deal, files.write_usps, files.write_svhn),
        *(files.write_mnist_m, files.write_syn_numbers, files.write_bsds),
    ),
    "signs": (
        files.write_syn_signs,
        files.write_gtsrb,
        files.write_gtsrb_test,
        files.write_pictograms,
    ),
    "nyud": (partial(files.write_nyud, frames=6),),
    "linemod": (files.write_linemod,),
    "rotated_mnist": (_enough_to_deal,),
    "colored_mnist": (_enough_to_deal,),
}
SUITES = tuple(WRITERS)


def prepare_tiny(suite_name, data_dir, scratch):
    """Prepare the domains of the suite's tasks. Several suites may share both folders."""
    folder = scratch / f"published-{suite_name}"
    folder.mkdir(parents=True, exist_ok=True)
    for write in WRITERS[suite_name]:
        write(folder)
    suite, tasks = find_tasks(suite_name, data_dir)
    names = sorted({name for task in tasks for name in task.domains})
    for needed in {needed for name in names for needed in suite.domain(name).needs}:
        prepared(needed, data_dir, folder)
    for name in names:
        prepare(suite, name, data_dir, folder)


def prepared(name, data_dir, source=None):
    """Prepare `suite/domain` and open it."""
    suite, domain = name.split("/")
    return Store.open(data_dir, prepare(find_suite(suite, data_dir), domain, data_dir, source))


def all_pixels(store):
    return store.pixels(np.arange(len(store)))


def holds_exactly(store, splits):
    """Whether the store has these images, each with its label and in its split."""
    stored = zip(store.splits, all_pixels(store), store.labels, strict=True)
    written = [(split, *pair) for split, both in splits.items() for pair in zip(*both, strict=True)]
    return _sorted(stored) == _sorted(written)


def _sorted(examples):
    return sorted((split, image.tobytes(), label) for split, image, label in examples)
