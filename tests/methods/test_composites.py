import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.neighbors import kneighbors_graph

from dabench.methods.composite import class_means, smoothed
from dabench.methods.composite._base import Evidence, list_composites, mean_of

KINDS = list_composites()


def blobs(seed, sizes=(40, 15, 5), width=6):
    """Clusters of these sizes, and noisy predictions for them."""
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    features = 4 * torch.eye(width)[labels] + torch.randn(len(labels), width, generator=random)
    noise = torch.randn(len(labels), len(sizes), generator=random)
    logits = (1.5 * torch.eye(len(sizes))[labels] + noise).log_softmax(1)
    return Evidence(logits, features, torch.full([len(sizes)], 1 / len(sizes))), labels


def fitted(name, target):
    (model := KINDS[name]()).fit(target)
    return model, model(target.logits, target.features).softmax(1)


def test_an_ensemble_is_the_mean_of_the_probabilities_and_not_of_the_logits():
    members = [torch.tensor([[0.9, 0.1]]).log() + 3, torch.tensor([[0.3, 0.7]]).log()]
    assert mean_of(members).exp().tolist() == [pytest.approx([0.6, 0.4])]


@pytest.mark.parametrize("seed", range(3))
def test_smoothing_solves_zhous_equation_on_the_mutual_neighbours(seed):
    target, _ = blobs(seed)
    centred = (target.features - target.features.mean(0)).numpy()
    near = kneighbors_graph(centred, 11, metric="cosine", include_self=True).toarray()
    mutual = near * near.T
    steps = np.eye(len(near)) - smoothed.ALPHA * mutual / mutual.sum(1, keepdims=True)
    solved = (1 - smoothed.ALPHA) * np.linalg.solve(steps, target.logits.exp().numpy())
    assert np.abs(fitted("smoothed", target)[1].numpy() - solved).max() < 0.005


def test_smoothing_leaves_an_image_alone_that_is_like_none_of_the_targets():
    target, _ = blobs(0, sizes=(20, 20, 20))
    target.features[:, -1] = 0
    model, _ = fitted("smoothed", target)
    logits, far = torch.tensor([[0.2, 0.3, 0.5]]).log(), 1000 * torch.eye(6)[-1:]
    assert torch.allclose(model(logits, far), logits)


def test_class_means_weigh_the_parents_probabilities_by_gaussian_densities(monkeypatch):
    monkeypatch.setattr(class_means, "ROUNDS", 1)
    target, _ = blobs(0)
    x, p = target.features.double().numpy(), target.logits.exp().double().numpy()
    means = [np.average([*x, x.mean(0)], 0, [*weights, 1]) for weights in p.T]
    scatter = sum(
        (x - mean).T * weights @ (x - mean) for mean, weights in zip(means, p.T, strict=True)
    )
    ridge = class_means.SHRINKAGE * np.trace(scatter) / len(scatter) * np.eye(len(scatter))
    densities = [multivariate_normal(mean, (scatter + ridge) / len(x)).logpdf(x) for mean in means]
    expected = softmax(np.log(p) + class_means.GAMMA * np.stack(densities, 1), 1)
    assert np.abs(fitted("class_means", target)[1].numpy() - expected).max() < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_label_shift_finds_the_likeliest_shares(seed):
    target, _ = blobs(seed)
    source = np.array([0.2, 0.3, 0.5])
    ratios = target.logits.exp().double().numpy() / source
    best = minimize(lambda free: -np.log(ratios @ softmax(free)).sum(), np.zeros(3))
    shifted = Evidence(target.logits, target.features, torch.tensor(source).float())
    assert fitted("label_shift", shifted)[1].mean(0) == pytest.approx(softmax(best.x), abs=1e-3)


@pytest.mark.parametrize("name", ["smoothed", "label_shift"])
@pytest.mark.parametrize("sizes", [(60, 6, 0), (30, 0, 0)])
def test_no_refiner_fills_the_missing_classes_of_a_lopsided_target(name, sizes):
    target, labels = blobs(1, sizes)
    right = (fitted(name, target)[1].argmax(1) == labels).sum()
    assert right > (target.logits.argmax(1) == labels).sum()


def test_class_means_mend_noisy_predictions_for_separate_clusters():
    target, labels = blobs(1, (20, 20, 20))
    right = (fitted("class_means", target)[1].argmax(1) == labels).sum()
    assert right > (target.logits.argmax(1) == labels).sum()


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("count", [1, 2, 12])
def test_few_equal_images_and_a_class_that_the_source_lacks_give_finite_answers(name, count):
    logits = torch.tensor([0.0, -3, -1e4]).log_softmax(0).expand(count, -1)
    target = Evidence(logits, torch.ones(count, 4), torch.tensor([0.5, 0.5, 0]))
    assert fitted(name, target)[1].argmax(1).tolist() == [0] * count
    assert fitted(name, target)[1].isfinite().all()


@pytest.mark.parametrize("name", KINDS)
def test_a_restored_model_gives_an_image_the_same_answer_in_any_batch(name):
    target, _ = blobs(2)
    model, together = fitted(name, target)
    restored = KINDS[name]().restored(model.state_dict())
    alone = restored(target.logits[7:8], target.features[7:8]).softmax(1)
    assert torch.allclose(alone[0], together[7], atol=1e-5)
