"""The methods whose loss reads only the target's predictions or feature lengths."""

import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Categorical

from dabench.methods.adaptation._certainty import certainty_weights, entropies
from dabench.methods.adaptation.afn import norm_loss
from dabench.methods.adaptation.fixmatch import consistency
from dabench.methods.adaptation.mcc import class_confusion
from dabench.methods.normalisation import norms_in
from dabench.orchestrator.trial.loop import train
from support.bare_methods import CLASSES, EACH, agree, batch_at, build, gradient
from support.definitions import P, Q, class_confusion_by_sums, same_loss, sharpened
from support.trials import plan_trial

RAMP = math.tanh(5 * 0.2)  # λ at step 2 of 10


def test_the_worked_examples_have_their_values():
    assert entropies(P.log()).mean() == pytest.approx(0.4990, abs=1e-4)
    assert certainty_weights(P.log()).tolist() == pytest.approx([1.0657, 0.9343], abs=1e-4)
    assert class_confusion(P.log()) == pytest.approx(0.3600, abs=1e-4)
    assert consistency(P.log(), Q.log(), 0.8) == pytest.approx((0.1783, 0.5), abs=1e-4)
    feature = torch.tensor([[3.0, 4.0]], requires_grad=True)
    assert agree(*torch.autograd.grad(norm_loss(feature, 1), feature), [[-1.2, -1.6]])


@pytest.mark.parametrize("name", ["entropy_min", "afn"])
def test_the_entropy_term_is_the_targets_mean_entropy(name):
    method, batch = sharpened(build(name, entropy_weight=0.3)), batch_at(2)
    entropy = Categorical(logits=method.predict(batch.target, "target").logits).entropy().mean()
    assert same_loss(method.losses(batch)["entropy"], 0.3 * RAMP * entropy, method)


def test_mcc_is_the_off_diagonal_share_of_the_tempered_confusion_matrix():
    method, batch = sharpened(build("mcc", mcc_weight=0.7, temperature=2.0)), batch_at(2)
    expected = class_confusion_by_sums(method.predict(batch.target, "target").logits, 2.0)
    assert same_loss(method.losses(batch)["class_confusion"], 0.7 * RAMP * expected, method)


def test_a_class_that_no_image_resembles_leaves_the_losses_finite():
    logits = torch.tensor([[300.0, 0, -300], [0, 300, -300]], requires_grad=True)
    loss = class_confusion(logits) + entropies(logits).mean()
    assert loss.item() == pytest.approx(1 / 3)
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()


def test_afn_has_a_constant_loss_whose_gradient_lengthens_both_domains_features():
    method, batch = build("afn", norm_weight=0.2, norm_step=0.5), batch_at(2)
    both = batch.source.images, batch.target
    lengths = sum(method.encoder(images).square().sum(1).sqrt().mean() for images in both)
    loss = method.losses(batch)["norm"]
    assert agree(loss, 0.2 * 2 * 0.5**2)
    assert agree(gradient(loss, method), -0.2 * 2 * 0.5 * gradient(lengths, method))


def test_afns_dropout_keeps_the_length_of_a_feature():
    method, batch = build("afn", bottleneck=4000, bottleneck_norm=False, dropout=0.5), batch_at(2)
    in_training = method.losses(batch)["target_length"]
    in_use = method.eval().predict(batch.target, "target").features.norm(dim=1).mean()
    assert agree(in_training, in_use, tolerance=0.02)


def test_fixmatch_averages_the_confident_images_losses_over_the_whole_batch():
    batch = replace(batch_at(2), target_views=(batch_at(3).target,))
    weak = sharpened(build("fixmatch")).predict(batch.target, "target").logits.softmax(1).tolist()
    threshold = sum(sorted(map(max, weak))[1:3]) / 2  # two images fall below it
    method = sharpened(build("fixmatch", confidence=threshold, consistency_weight=0.4, ramp=0))
    strong = method.predict(batch.target_views[0], "target").logits.softmax(1)
    terms = [-strong[i, q.index(max(q))].log() for i, q in enumerate(weak) if max(q) > threshold]
    losses = method.losses(batch)
    assert same_loss(losses["consistency"], 0.4 * sum(terms) / EACH, method)
    assert agree(losses["confident_share"], 4 / EACH)


@pytest.mark.parametrize("passes", ["joint", "separate"])
def test_fixmatchs_strong_view_leaves_batch_norms_statistics_alone(passes):
    method, plain = (build("fixmatch", bottleneck=8, passes=passes).train() for _ in range(2))
    plain.load_state_dict(method.state_dict())
    batch = replace(batch_at(2), target_views=(100 * batch_at(3).target,))
    for _ in range(2):  # the second step shows that the statistics follow the other images again
        torch.manual_seed(0)
        method.losses(batch)
        torch.manual_seed(0)
        plain.encode_both(batch)
    [norm], [expected] = norms_in(method), norms_in(plain)
    assert agree(norm.running_mean, expected.running_mean)
    assert agree(norm.running_var, expected.running_var)


@pytest.mark.parametrize("name", ["entropy_min", "mcc", "afn", "fixmatch", "cdan", "jan", "sdat"])
def test_the_class_term_is_the_sources_cross_entropy(name):
    method, batch = build(name), replace(batch_at(2), target_views=(batch_at(3).target,))
    log_p = method.predict(batch.source.images, "source").logits.log_softmax(1)
    expected = -(F.one_hot(batch.source.labels, CLASSES) * log_p).sum() / EACH
    assert same_loss(method.losses(batch)["class"], expected, method)


def test_afn_gives_a_plain_network_the_batch_norm_that_bounds_its_features(quickstart_data):
    spec = plan_trial(quickstart_data, "afn", steps=60, eval_every=60, lr=0.01)
    assert train(spec, quickstart_data).history[-1].losses["monitor/target_length"] < 100
