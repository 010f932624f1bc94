import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import entropy
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score

import dabench
from dabench.datasets.files.archives import unpack
from dabench.orchestrator.trial import label_free
from dabench.orchestrator.trial.clusters import ROUNDS
from dabench.orchestrator.trial.probed import Probed

PROBABILITIES = np.array([[0.5, 0.5], [0.9, 0.1], [0.2, 0.8], [0.7, 0.3]])
LOGITS = torch.tensor(PROBABILITIES).log() + 3


def test_entropy_is_the_mean_of_each_predictions():
    assert label_free.entropy(LOGITS) == pytest.approx(entropy(PROBABILITIES, axis=1).mean())


def test_info_max_is_the_mutual_information_of_image_and_class():
    divergences = [entropy(p, PROBABILITIES.mean(0)) for p in PROBABILITIES]
    assert label_free.info_max(LOGITS) == pytest.approx(np.mean(divergences))


def test_a_collapsed_model_is_perfect_by_entropy_but_not_by_info_max():
    collapsed, spread = 1e4 * torch.eye(3)[[0, 0, 0]], 1e4 * torch.eye(3)
    assert label_free.entropy(collapsed) == label_free.info_max(collapsed) == 0
    assert label_free.info_max(spread) == pytest.approx(math.log(3))


def test_snd_is_the_entropy_of_each_images_similarity_to_the_others():
    def closeness(p, q):
        return math.exp(p @ q / math.hypot(*p) / math.hypot(*q) / 0.05)

    rows = list(PROBABILITIES)
    densities = [entropy([closeness(p, q) for q in rows if q is not p]) for p in rows]
    assert label_free.snd(LOGITS) == pytest.approx(np.mean(densities))


def test_dev_corrects_the_weighted_error_by_its_control_variate():
    # L = (1, 0, 3, 0) and W = (1, 1, 3, 3): Cov = 2/3, Var = 4/3, so 1 − ½·(2 − 1).
    errors = torch.tensor([True, False, True, False])
    assert label_free.dev(errors, torch.tensor([1.0, 1, 3, 3])) == pytest.approx(0.5)
    assert label_free.dev(errors[:3], torch.ones(3)) == pytest.approx(2 / 3)


def test_dev_finds_the_targets_error_under_a_covariate_shift():
    """From N(0, 1) to N(0.7, 1), the share beyond 1 rises from 16% to 38%."""
    random = torch.Generator().manual_seed(0)
    source, target = torch.randn(4000, 1, generator=random), torch.randn(2000, 1, generator=random)
    weights = label_free.importance_weights(source, target + 0.7)
    assert label_free.dev(source[:, 0] > 1, weights) == pytest.approx(0.382, abs=0.03)


@pytest.mark.parametrize(("shift", "scored"), [(0.0, True), (0.2, True), (3.0, False)])
def test_dev_gives_no_score_where_the_domains_do_not_overlap(shift, scored):
    """The source error is 10% at every shift, so a lower score would reward misalignment."""
    random = torch.Generator().manual_seed(0)
    source, target = torch.randn(2, 1000, 8, generator=random)
    logits, labels = torch.eye(2)[[0] * 1000], (torch.arange(1000) < 100).long()
    found = label_free.scores(Probed(logits, target + shift, logits, source, labels), ["dev"])
    assert found == ({"dev": pytest.approx(0.1, abs=0.02)} if scored else {})


@pytest.mark.parametrize("mean", [0.003, 0.3, 3.5])
def test_dev_refuses_weights_whose_mean_is_far_from_one(mean):
    assert math.isnan(label_free.dev(torch.tensor([True, False]), mean * torch.tensor([0.5, 1.5])))


def test_the_first_releases_dev_scores_stay_and_are_marked(tmp_path):
    unpack(Path(__file__).parents[1] / "workspace/format-1.tar.gz", tmp_path)
    dev, snd = (
        dabench.leaderboard(selection=rule, workspace=tmp_path / "runs") for rule in ("dev", "snd")
    )
    assert (dev.seeds.sum(), snd.seeds.sum()) == (1, 1)
    assert dev.note.str.contains("an earlier form of dev").any()
    assert not snd.note.str.contains("earlier").any()


def test_dead_features_weigh_every_image_alike():
    weights = label_free.importance_weights(torch.zeros(6, 4), torch.zeros(9, 4))
    torch.testing.assert_close(weights, torch.ones(6))


def test_bnm_is_the_scaled_sum_of_singular_values():
    assert label_free.bnm(torch.tensor([[0.9, 0.1], [0.4, 0.6]]).log()) == pytest.approx(
        0.7649, 1e-4
    )
    assert label_free.bnm(1e4 * torch.eye(3).repeat(5, 1)) == pytest.approx(1)


@pytest.mark.parametrize(("images", "classes"), [(12, 3), (300, 7), (1000, 345)])
def test_class_ami_is_scikit_learns(images, classes):
    random = torch.Generator().manual_seed(0)
    features = torch.randn(images, 8, generator=random).double()
    logits = features @ torch.randn(8, classes, generator=random).double()
    labels = logits.argmax(1)
    centres = torch.stack([features[labels == label].mean(0) for label in labels.unique()])
    clusters = KMeans(len(centres), init=centres, max_iter=ROUNDS - 1, tol=0).fit_predict(features)
    expected = adjusted_mutual_info_score(labels, clusters)
    assert label_free.class_ami(logits, features) == pytest.approx(expected)
    assert label_free.class_ami(torch.zeros_like(logits), features) == 0
