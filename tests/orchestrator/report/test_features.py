import math

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from dabench.orchestrator.report.features import (
    Distance,
    for_the_page,
    mean_distance,
    overview,
    proxy_a_distance,
)


@pytest.mark.parametrize("shift", [0, 1, 2, 10])
def test_the_proxy_a_distance_of_two_gaussians_is_near_that_of_the_best_classifier(shift):
    source, target = np.random.default_rng(0).normal(size=(2, 600, 5))
    target[:, 0] += shift
    error = stats.norm.cdf(-shift / 2)
    assert proxy_a_distance(source, target).value == pytest.approx(2 * (1 - 2 * error), abs=0.15)


def test_more_features_than_images_or_unequal_counts_do_not_make_alike_domains_look_apart():
    random = np.random.default_rng(0)
    source, target = random.normal(size=(300, 1000)), random.normal(size=(100, 1000))
    assert proxy_a_distance(source, target).value < 0.3


def test_the_error_is_that_of_a_classifier_refitted_without_each_image():
    random = np.random.default_rng(0)
    features = random.normal(size=(60, 10)) + np.repeat([0, 0.5], [20, 40])[:, None]
    features = (features - features.mean(0)) / np.sqrt(features.var(0).sum())
    inputs, domain = np.c_[features, np.ones(60)], np.repeat([0, 1], [20, 40])
    classifier = RidgeClassifier(fit_intercept=False, class_weight={0: 1.5, 1: 0.75})
    guesses = cross_val_predict(classifier, inputs, domain, cv=LeaveOneOut())
    error = 1 - balanced_accuracy_score(domain, guesses)
    assert proxy_a_distance(features[:20], features[20:]).value == pytest.approx(2 - 4 * error)


def test_the_standard_error_is_the_spread_over_new_images():
    random = np.random.default_rng(0)
    found = [
        proxy_a_distance(random.normal(size=(60, 8)), random.normal(0.5, 1, size=(100, 8)))
        for _ in range(100)
    ]
    values, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)


def test_seeds_that_disagree_widen_the_standard_error():
    assert mean_distance([Distance(1, 0.1)] * 4) == pytest.approx((1, 0.05))
    assert mean_distance([Distance(0.5, 0.1), Distance(1.5, 0.1)]) == pytest.approx((1, 0.5))


def test_collapsed_features_are_described_and_too_few_or_overflowed_ones_are_not():
    def stored(count, value):
        features, labels = np.full((count, 4), value, np.float16), np.zeros(count, int)
        return {
            "source": features,
            "target": features,
            "source_labels": labels,
            "target_labels": labels,
        }

    assert for_the_page(overview(stored(20, 0), with_map=True))["sources"] == 20
    assert overview(stored(20, 0), with_map=False)["distance"][0] == 0
    assert overview(stored(3, 0), with_map=True) == overview(stored(20, math.inf), True) == {}


@pytest.mark.parametrize("width", [40, 200])  # fewer features than images, and more
def test_a_map_holds_the_principal_components(width):
    random, labels = np.random.default_rng(0), np.zeros(50, int)
    features = random.normal(size=(100, width)) * 0.8 ** np.arange(width)
    stored = {"source": features[:50], "target": features[50:]}
    points = overview(stored | {"source_labels": labels, "target_labels": labels}, True)["points"]
    expected = np.abs(PCA(30, svd_solver="full").fit_transform(features))
    assert np.abs(points) == pytest.approx(expected * 127 / expected.max(), abs=0.6)
