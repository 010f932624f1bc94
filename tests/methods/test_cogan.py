import math
from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F

from dabench.errors import InputError
from dabench.methods.networks.generator import NOISE, CoupledGenerator
from support.bare_methods import EACH, agree, batch_at, build, reached
from support.trials import plan_trial


@pytest.fixture
def method():
    method = build("cogan", generator_width=2)
    method.target_first_layer.weight.data.neg_()  # as after training, the two differ
    return method


@pytest.fixture
def batch():
    return batch_at(0)


def target_encoder(method):
    encoder = deepcopy(method.encoder)
    encoder.network.features[0] = method.target_first_layer
    return encoder


def test_the_losses_are_the_papers(method, batch):
    torch.manual_seed(1)
    losses = method.losses(batch)
    torch.manual_seed(1)
    drawn = method.generator(torch.randn(EACH, NOISE, dtype=torch.float64))
    source, target = method.encoder, target_encoder(method)
    real = torch.cat([source(batch.source.images), target(batch.target)])
    fake = torch.cat([source(drawn[0]), target(drawn[1])])
    on_real, on_fake = (1 - method.critic(features).sigmoid() for features in (real, fake))
    expected = {
        "class": 10 * F.cross_entropy(method.head(real[:EACH]).logits, batch.source.labels),
        "discriminator": F.binary_cross_entropy(on_real, torch.ones_like(on_real))
        + F.binary_cross_entropy(on_fake, torch.zeros_like(on_fake)),
        "pair": 0.01 * torch.cdist(fake[:EACH], fake[EACH:]).diagonal().square().mean(),
        "generator": -on_fake.log().mean(),
    }
    assert losses.keys() == expected.keys()
    assert all(agree(losses[term], value) for term, value in expected.items())


def test_the_losses_of_a_worked_example(method, batch):
    """The critic is undecided, and each of a pair's 100 features differs by 2."""
    torch.nn.init.zeros_(method.critic.weight)
    torch.nn.init.zeros_(method.critic.bias)
    level = {"source": 1.0, "target": 3.0}
    method.features = lambda x, domain, learns=True: x.new_full((len(x), 100), level[domain])
    losses = {term: value.item() for term, value in method.losses(batch).items()}
    assert losses["pair"] == pytest.approx(0.01 * 100 * 2**2)
    assert losses["discriminator"] == pytest.approx(math.log(4))  # Goodfellow et al.'s optimum
    assert losses["generator"] == pytest.approx(math.log(2))


def test_each_loss_trains_its_own_player(method, batch):
    assert {term: reached(loss, method) for term, loss in method.losses(batch).items()} == {
        "class": {"encoder", "head"},
        "discriminator": {"encoder", "target_first_layer", "critic"},
        "pair": {"encoder", "target_first_layer"},
        "generator": {"generator"},
    }


def test_every_weight_trains_once_and_only_the_generators_at_their_own_rate():
    method = build("cogan", generator_width=2, lr=0.001, generator_lr_ratio=10.0)
    rates = [(weight, group.lr) for group in method.groups() for weight in group.parameters]
    drawing = set(method.generator.parameters())
    assert len(rates) == len(list(method.parameters()))
    assert dict(rates) == {w: 0.01 if w in drawing else 0.001 for w in method.parameters()}


def test_the_target_is_classified_through_its_own_first_layer(method, batch):
    for domain, encoder in ("source", method.encoder), ("target", target_encoder(method)):
        expected = method.head(encoder(batch.target)).logits
        assert agree(method.predict(batch.target, domain).logits, expected)


@pytest.mark.parametrize("size", [16, 28, 40])
def test_one_noise_vector_draws_an_image_for_each_domain(size):
    source, target = CoupledGenerator(2, 3, size)(torch.randn(2, NOISE))
    assert source.shape == target.shape == (2, 3, size, size)
    assert not torch.equal(source, target)


def test_a_backbone_for_photographs_is_refused(quickstart_data):
    with pytest.raises(InputError, match="draw small images"):
        plan_trial(quickstart_data, "cogan", backbone="resnet18", image_size=32)
