import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from dabench.methods import Optimizer, list_methods
from dabench.methods.losses import (
    confusion_loss,
    domain_loss,
    linear_pose_loss,
    log_pose_loss,
    mmd,
    reverse_gradient,
)
from dabench.methods.networks.heads import TaskHead
from dabench.methods.schedules import SCHEDULES, ramp
from support.bare_methods import STEPS, agree, batch_at, build, noise, reached

DSN_SIGMAS = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 5, 10, 15, 20, 25, 30, 35, 100]
DSN_SIGMAS += [1e3, 1e4, 1e5, 1e6]


def logits_of(*probabilities):
    return torch.tensor(probabilities, dtype=torch.float64).logit()[:, None]


def test_gradient_reversal_keeps_values_and_multiplies_gradients_by_minus_lambda():
    x = torch.tensor([1.0, -2.0], requires_grad=True)
    y = reverse_gradient(x, 0.25)
    y.square().sum().backward()
    assert y.tolist() == [1, -2]
    assert x.grad.tolist() == [-0.5, 1]


@pytest.mark.parametrize(
    ("progress", "share", "expected"),
    [(0, 1, 0), (0.1, 1, 0.462117), (1, 1, 0.999909), (0.02, 0.2, 0.462117), (0.5, 0.2, 0.999909)],
)
def test_lambda_rises_as_in_dann(progress, share, expected):
    assert ramp(torch.tensor(float(progress)), share).item() == pytest.approx(expected, abs=1e-6)


def test_lambda_without_a_ramp_is_1_from_the_start():
    assert ramp(torch.tensor(0.0), 0) == 1


@pytest.mark.parametrize(
    ("name", "step", "expected"),
    [
        ("constant", 50_000, 1),
        ("inverse", 30_000, 1 / math.sqrt(8)),  # (1 + 3)^−0.75
        ("inverse_step", 15_000, 1 / 8),  # (1 + 15)^−0.75
        ("staircase", 19_999, 1),
        ("staircase", 40_000, 0.9025),
        ("cosine", 25_000, 0.853553),
        ("cosine", 100_000, 0),
    ],
)
def test_learning_rates_fall_as_in_the_papers(name, step, expected):
    assert SCHEDULES[name](0, 100_000) == 1
    assert SCHEDULES[name](step, 100_000) == pytest.approx(expected, abs=1e-6)


def test_the_domain_loss_counts_each_side_for_half():
    expected = -(math.log(0.8) + math.log(0.5)) / 4 - math.log(0.9) / 2
    assert agree(domain_loss(logits_of(0.2, 0.5, 0.9), sources=2), expected)


def test_confusion_is_cross_entropy_against_one_half():
    assert agree(confusion_loss(logits_of(0.5)), math.log(2))
    assert agree(confusion_loss(logits_of(0.2, 0.8)), -math.log(0.2 * 0.8) / 2)


def test_mmd_equals_a_sum_over_pairs_and_the_papers_kernels():
    def mean_kernel(rows, others):
        gaps = [math.dist(a, b) ** 2 for a in rows.tolist() for b in others.tolist()]
        return sum(math.exp(-gap / 2 / sigma) for gap in gaps for sigma in DSN_SIGMAS) / len(gaps)

    s, t = noise(5, 4), noise(3, 4, seed=1) + 1
    expected = mean_kernel(s, s) + mean_kernel(t, t) - 2 * mean_kernel(s, t)
    assert agree(mmd(s, t), expected)
    assert agree(mmd(s.float(), t.float()), expected, 1e-5)  # the narrowest kernels survive float32
    assert abs(mmd(s, s)) < 1e-6


def test_the_pose_loss_follows_the_angle_between_rotations_and_not_a_quaternions_sign():
    truth = Rotation.from_euler("x", 40, degrees=True)
    turned = Rotation.from_euler("z", 120, degrees=True) * truth
    q, p = (torch.tensor(rotation.as_quat())[None] for rotation in (truth, turned))
    expected = math.log(1 - math.cos(math.radians(60)) + 1e-4)
    assert agree(log_pose_loss(p, q), expected / 8) and agree(log_pose_loss(-p, q), expected / 8)
    assert agree(log_pose_loss(q, q), math.log(1e-4) / 8)
    assert agree(linear_pose_loss(p, q), 1) and agree(linear_pose_loss(-p, q), 1)


def test_the_task_adds_an_eighth_of_the_pose_loss():
    method, batch = build("source_only", pose=True), batch_at(0, pose=True)
    raw = method.head.pose(method.encoder(batch.source.images)).detach().numpy()
    cosines = (raw * batch.source.poses.numpy()).sum(1) / np.linalg.norm(raw, axis=1)
    assert agree(
        method.step_losses(batch)["pose"], np.log(1 - abs(cosines) + 1e-4).mean() / 8, 1e-5
    )


def test_poses_are_still_learned_from_large_features():
    torch.manual_seed(0)
    head, features = TaskHead(16, 3, pose=True), 1000 * torch.randn(8, 16)
    truth = Rotation.random(8, random_state=0)
    optimizer = torch.optim.Adam(head.parameters(), 0.003)
    for _ in range(500):
        optimizer.zero_grad()
        log_pose_loss(head(features).poses, torch.tensor(truth.as_quat())).backward()
        optimizer.step()
    learned = Rotation.from_quat(head(features).poses.detach())
    errors = np.degrees((learned * truth.inv()).magnitude())
    assert np.median(errors) < 2  # the loss is not convex, so a pose can stick


@pytest.mark.parametrize("name", [name for name, kind in list_methods().items() if kind.trains])
def test_every_method_learns_poses(name):
    keys = {"generator_width": 1} if name == "cogan" else {}
    method = build(name, sources=2, pose=True, backbone="resnet8", **keys)
    batch = batch_at(STEPS - 1 if name == "lp_ft" else 0, sources=2, pose=True)
    batch = replace(batch, source_domains=2, target_views=(batch.target,))
    if update := method.stage_timeline.at(batch.step).stage.update:
        before = method.head.pose.weight.clone()
        assert "pose" in update(method, batch, Optimizer(method.groups(), method.settings))
        assert not torch.equal(method.head.pose.weight, before)
    else:
        assert reached(method.step_losses(batch)["pose"], method) == {"encoder", "head"}
