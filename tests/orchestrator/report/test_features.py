import math

import numpy as np
import pytest
from scipy import stats

from dabench.orchestrator.report.features import describe, proxy_a_distance


@pytest.mark.parametrize("shift", [0, 1, 2, 10])
def test_the_proxy_a_distance_of_two_gaussians_is_near_that_of_the_best_classifier(shift):
    source, target = np.random.default_rng(0).normal(size=(2, 1000, 5))
    target[:, 0] += shift
    error = stats.norm.cdf(-shift / 2)
    assert proxy_a_distance(source, target) == pytest.approx(2 * (1 - 2 * error), abs=0.12)


def test_more_features_than_images_or_unequal_counts_do_not_make_alike_domains_look_apart():
    random = np.random.default_rng(0)
    assert proxy_a_distance(random.normal(size=(300, 1000)), random.normal(size=(100, 1000))) < 0.3


def test_collapsed_features_are_described_and_too_few_or_overflowed_ones_are_not():
    def stored(count, value):
        features, labels = np.full((count, 4), value, np.float16), np.zeros(count, int)
        return {
            "source": features,
            "target": features,
            "source_labels": labels,
            "target_labels": labels,
        }

    assert describe(stored(20, 0))["distance"] == 0
    assert describe(stored(3, 0)) is None
    assert describe(stored(20, math.inf)) is None
