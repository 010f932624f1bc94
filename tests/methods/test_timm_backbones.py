from dataclasses import replace

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.encoder import Encoder
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.model.backbone import backbone_of
from dabench.orchestrator.workspace.data_folder import DataFolder
from support.backbone_trials import Finished, short_grid
from support.trials import plan_trial


@pytest.fixture(scope="module")
def vit():
    """Weights for 10 × 10 patches of 16 pixels."""
    torch.manual_seed(0)
    return timm.create_model("test_vit", num_classes=0).state_dict()


@pytest.mark.parametrize("side", [2, 10, 12])
def test_a_vits_grid_of_positions_is_resized_and_its_class_position_is_kept(side, vit):
    found = Encoder("timm:test_vit", 3, 16 * side, vit).network.state_dict()
    grid = vit["pos_embed"][:, 1:].unflatten(1, (10, 10)).permute(0, 3, 1, 2)
    grid = F.interpolate(grid, side, mode="bicubic", antialias=True).flatten(2).mT
    expected = vit | {"pos_embed": torch.cat([vit["pos_embed"][:, :1], grid], 1)}
    torch.testing.assert_close(found, expected)


def test_a_trial_that_stores_no_frozen_stage_reloads_at_its_own_size(
    vit, quickstart_data, tmp_path
):
    save_file(vit, path := tmp_path / "vit.safetensors")
    keys = {"backbone": "timm:test_vit", "weights": str(path), "image_size": 32}
    Finished(tmp_path, quickstart_data, frozen_stages=5, **keys).assert_reloads()


def test_a_model_has_its_own_normalisation():
    assert find_backbone("timm/vit_base_patch16_224.orig_in21k_ft_in1k").std == (0.5, 0.5, 0.5)
    assert find_backbone("timm:vit_base_patch16_clip_quickgelu_224.openai").mean[0] == 0.48145466


@pytest.mark.parametrize(
    ("model", "weights", "warning"),
    [
        ("resnet18", "default", "timm's default is timm:resnet18.a1_in1k"),
        ("resnet18", "none", None),
        ("resnet18.tv_in1k", "default", None),
        ("vit_small_patch14_dinov2", "default", None),
        ("vit_base_patch16_clip_224.openai", "default", "clip_quickgelu_224.openai"),
        ("vit_base_patch16_clip_224.laion2b", "default", None),
        ("vit_base_patch16_clip_quickgelu_224.openai", "default", None),
        ("vit_base_patch16_224", "timm/vit_base_patch16_224.dino", "another normalisation"),
    ],
)
def test_weights_that_may_not_be_the_ones_meant_get_a_warning(model, weights, warning):
    found = find_backbone(f"timm:{model}").warnings(weights)
    assert [warning in line for line in found] == [True] if warning else not found


def test_a_plan_carries_the_warning(quickstart_data):
    grid = short_grid(backbone="timm:resnet18", image_size=32)
    assert "a1_in1k" in plan_grid(grid, DataFolder(quickstart_data)).warnings[-1]


def test_a_tap_replaces_channels_last_maps_along_the_right_axis():
    encoder = Encoder("timm:mambaout_femto", 3, 32).eval()
    images, before = torch.rand(2, 3, 32, 32), {}
    plain = encoder.tapped(images, before.__setitem__)
    assert before[1].shape == (2, 48, 8, 8)
    torch.testing.assert_close(encoder.tapped(images, lambda _, maps: maps.clone()), plain)


def test_dinov3_gives_its_class_token_unless_its_name_asks_for_the_mean(quickstart_data, tmp_path):
    name, images = "timm:vit_tiny_patch16_dinov3_qkvb", torch.rand(2, 3, 32, 32)
    encoder, maps = Encoder(name, 3, 32).eval(), {}
    mean = Encoder(f"{name}:avg", 3, 32, encoder.network.state_dict()).eval()
    tokens = encoder.network.forward_features((images - encoder.mean) / encoder.std)
    torch.testing.assert_close(encoder.tapped(images, maps.__setitem__), tokens[:, 0])
    torch.testing.assert_close(mean(images), tokens[:, -4:].mean(1))
    assert maps[0].shape == (2, encoder.width, 2, 2)  # its stem alone puts channels last

    spec = plan_trial(quickstart_data, "miro", backbone=name, weights="none", image_size=32)
    assert spec.part_versions == (f"backbone {name} 2", "stem's maps 2")
    older = replace(spec, part_versions=())
    assert [backbone_of(None, each, ())[0] for each in (spec, older)] == [name, f"{name}:avg"]
