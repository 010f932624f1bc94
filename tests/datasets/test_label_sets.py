"""The usual partial and open-set splits, as the papers list their classes."""

import numpy as np
import pytest

from dabench.datasets.loading.label_sets import select_classes
from dabench.datasets.loading.splits import split_source, split_target
from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.registry import built_in_suites
from dabench.datasets.store.store import Store
from dabench.datasets.suite import Domain, Example, Suite

CALTECH = [0, 1, 5, 10, 11, 12, 15, 16, 17, 22]


def stores_with_every_class(suite, data_dir):
    def read(_):
        for i, name in enumerate(2 * suite.classes):
            yield Example(np.full((2, 2, 3), i, np.uint8), name, name=name)

    domains = Domain("a", read), Domain("b", read)
    toy = Suite("toy", "", suite.classes, domains, ("a:b",), suite.recipe)
    return [Store.open(data_dir, prepare(toy, name, data_dir)) for name in "ab"]


@pytest.mark.parametrize(
    ("suite", "protocol", "in_source", "in_target"),
    [
        ("office31", "partial", range(31), CALTECH),
        ("office31", "open", range(10), [*range(10), *range(20, 31)]),
        ("office31", "open_tllib", range(20), range(31)),
        ("office_home", "partial", range(65), range(25)),
        ("office_home", "open", range(25), range(65)),
        ("visda", "partial", range(12), range(6)),
        ("visda", "open", [1, 2, 3, 6, 10, 11], range(12)),
    ],
)
def test_each_side_keeps_the_papers_classes(suite, protocol, in_source, in_target, tmp_path):
    suite = built_in_suites()[suite]
    protocol, alphabet = suite.protocols[protocol], sorted(suite.classes, key=str.lower)
    known = [name for name in suite.classes if alphabet.index(name) in in_source]
    source, target = select_classes(stores_with_every_class(suite, tmp_path), protocol)

    rows = np.concatenate([part.rows for part in split_source(source, protocol, 0)])
    assert source.manifest.classes == known
    assert sorted(source.names[rows]) == sorted(2 * known)
    assert [known[label] for label in source.labels[rows]] == list(source.names[rows])

    adapted, scored = split_target(target, protocol, 0)
    names = target.names[scored.rows]
    assert np.array_equal(adapted.rows, scored.rows)
    assert sorted(names) == sorted(2 * [alphabet[i] for i in in_target])
    assert target.manifest.classes == known + ["unknown"] * protocol.open_set
    labels = [target.manifest.classes[label] for label in target.labels[scored.rows]]
    assert labels == [name if name in known else "unknown" for name in names]
