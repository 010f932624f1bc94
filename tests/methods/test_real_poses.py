"""Poses are learned on LINEMOD's real files while a method adapts."""

import pytest
import torch

from dabench.methods.losses import linear_pose_loss
from dabench.orchestrator.trial.loop import train
from support.tiny_published import prepared
from support.trials import plan_trial


@pytest.mark.slow
@pytest.mark.ci
def test_dann_with_the_default_recipe_beats_every_fixed_pose(real_data, tmp_path):
    poses = torch.tensor(prepared("linemod/synthetic", tmp_path, real_data / "linemod").poses)
    prepared("linemod/real", tmp_path, real_data / "linemod")
    fixed = min(linear_pose_loss(pose, poses) for pose in poses)
    keys = {"steps": 300, "batch_size": 32, "eval_every": 100, "image_size": 16}
    spec = plan_trial(tmp_path, "dann", "linemod/synthetic:real", **keys)
    last = train(spec, tmp_path).history[-1]
    assert last.losses["loss/pose"] < fixed - 0.05
    assert last.source_val < 80  # nearly every class is right by now, so this is the angle
