from contextlib import nullcontext

import pytest
import torch

from dabench.errors import InputError
from dabench.methods import Optimizer
from support.bare_methods import STEPS, agree, batch_at, build, gradient, losses_at, reached
from support.trials import plan_trial

FIRST = STEPS // 2  # of the second stage


def run(method, steps):
    optimizer = Optimizer(method.groups(), method.settings)
    for step in steps:
        optimizer.minimise(losses_at(method, batch_at(step)))
    return {name: value.clone() for name, value in method.state_dict().items()}


def moved(before, after, prefix):
    """Names under `target_` are compared with their originals."""
    return {
        name.removeprefix(prefix).rpartition(".")[0]
        for name, value in after.items()
        if name.startswith(prefix) and not torch.equal(value, before[name.removeprefix("target_")])
    }


def source_probability(method, features):
    """The paper's D."""
    return 1 - method.discriminator(features).sigmoid()


@pytest.mark.parametrize(
    ("sharing", "adapted", "head_moves"),
    [
        ("untied", {"network.features.0", "network.features.3", "dense.0"}, False),
        ("partial", {"network.features.0", "network.features.3"}, False),
        ("shared", {"network.features.0", "network.features.3", "dense.0"}, True),
    ],
)
def test_stage_two_trains_the_weights_that_sharing_leaves_free(sharing, adapted, head_moves):
    method = build("adda", sharing=sharing)
    before, after = run(method, range(FIRST)), run(method, range(FIRST, STEPS))
    assert moved(before, after, "target_encoder.") == adapted
    assert moved(before, after, "discriminator.")
    assert not moved(before, after, "encoder.") and not moved(before, after, "target_head.")
    assert bool(moved(before, after, "head.")) == head_moves

    images = batch_at(0).target
    source, target = (method.predict(images, domain).logits for domain in ("source", "target"))
    assert agree(target, method.head(method.target_encoder(images)).logits)
    assert torch.equal(source, target) == (sharing == "shared")


def test_stage_one_is_source_only_and_predicts_the_target_with_its_encoder():
    method = build("adda")
    run(method, range(FIRST - 1))
    [loss] = method.step_losses(batch_at(FIRST - 1)).values()
    assert reached(loss, method) == {"encoder", "head"}
    images = batch_at(0).target
    assert torch.equal(*(method.predict(images, domain).logits for domain in ("source", "target")))


@pytest.mark.parametrize("sharing", ["untied", "shared"])
@pytest.mark.parametrize("kind", ["inverted", "minimax", "confusion"])
def test_the_losses_are_the_papers(kind, sharing):
    method, batch = build("adda", mapping_loss=kind, sharing=sharing), batch_at(FIRST)
    losses = method.step_losses(batch)
    s, t = (
        source_probability(method, method.target_encoder(images))  # a copy of M_s, so far
        for images in (batch.source.images, batch.target)
    )
    on_target, on_source = {
        "inverted": (-t.log(), -(1 - s).log()),
        "minimax": ((1 - t).log(), s.log()),
        "confusion": (-(t * (1 - t)).log() / 2, -(s * (1 - s)).log() / 2),
    }[kind]
    mapping = on_target.mean() + (on_source.mean() if sharing == "shared" else 0)
    assert agree(losses["mapping"], mapping)
    assert agree(*(gradient(loss, method.target_encoder) for loss in (losses["mapping"], mapping)))
    assert agree(losses["discriminator"], -(s.log().mean() + (1 - t).log().mean()) / 2)
    assert reached(losses["mapping"], method) == {"target_encoder"}
    assert reached(losses["discriminator"], method) == {"discriminator"}


def test_on_logits_the_target_classifier_adapts_too():
    method, batch = build("adda", discriminator_input="logits"), batch_at(FIRST)
    mapping = method.step_losses(batch)["mapping"]
    logits = method.head(method.encoder(batch.target)).logits
    assert agree(mapping, -source_probability(method, logits).log().mean())
    assert reached(mapping, method) == {"target_encoder", "target_head"}


def test_the_discriminator_can_start_alone():
    method = build("adda", discriminator_warm_up=0.4)
    adapts = [
        method.step_losses(batch_at(step))["mapping"].requires_grad for step in range(FIRST, STEPS)
    ]
    assert adapts == [False, False, True, True, True]


@pytest.mark.parametrize("adapt_bn", [False, True])
def test_only_the_target_encoders_statistics_may_move_in_stage_two(adapt_bn):
    method = build("adda", backbone="resnet8", adapt_bn=adapt_bn)
    before, after = run(method, [0]), run(method, [FIRST])
    name = "encoder.network.bn1.running_mean"
    assert torch.equal(after[name], before[name])
    assert torch.equal(after[f"target_{name}"], before[name]) != adapt_bn


def test_each_stage_has_its_own_rates_and_a_whole_schedule():
    method = build("adda", lr=1.0, encoder_lr_ratio=0.1, lr_schedule="inverse")
    optimizer = Optimizer(method.groups(), method.settings)
    groups = {p: group for group in optimizer.inner.param_groups for p in group["params"]}
    parts = method.encoder, method.target_encoder, method.discriminator
    found = [groups[next(part.parameters())] for part in parts]
    assert [(g["lr"], g["betas"][0]) for g in found] == [(1, 0.9), (0.1, 0.5), (2e-4, 0.5)]
    factors = [method.lr_factor(step) for step in range(STEPS)]
    assert factors[:FIRST] == factors[FIRST:] and factors[1] == pytest.approx(3**-0.75)


@pytest.mark.parametrize(
    ("keys", "refused"),
    [
        ({"frozen_stages": 2}, False),
        ({"frozen_stages": 3}, True),
        ({"frozen_stages": 99}, True),
        ({"frozen_stages": 3, "sharing": "shared"}, True),
        ({"frozen_stages": 3, "bottleneck": 8}, False),
        ({"frozen_stages": 3, "discriminator_input": "logits"}, False),
        ({"frozen_stages": 3, "adapt_bn": True}, True),  # LeNet has no batch norm
        ({"frozen_stages": 3, "adapt_bn": True, "backbone": "resnet8"}, False),
        ({"frozen_stages": 1, "sharing": "partial"}, False),
        ({"frozen_stages": 2, "sharing": "partial", "bottleneck": 8}, True),
    ],
)
def test_a_target_encoder_with_nothing_to_train_is_refused(quickstart_data, keys, refused):
    with pytest.raises(InputError, match="nothing left to train") if refused else nullcontext():
        assert plan_trial(quickstart_data, "adda", **keys).method == "adda"
