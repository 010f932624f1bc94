import math

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from dabench.orchestrator.trial import label_free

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


def test_dead_features_weigh_every_image_alike():
    weights = label_free.importance_weights(torch.zeros(6, 4), torch.zeros(9, 4))
    torch.testing.assert_close(weights, torch.ones(6))
