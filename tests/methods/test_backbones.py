import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torchvision.models import WeightsEnum, get_model, get_model_weights

from dabench.errors import InputError
from dabench.methods.networks.backbones import BACKBONES, find_backbone
from dabench.methods.networks.encoder import Encoder, stage_count
from dabench.orchestrator.trial.loop import ONE_THREAD, Training
from support.bare_methods import EACH, agree, batch_at, build
from support.trials import plan_trial

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
RESNET = {"backbone": "resnet18", "image_size": 32}


@pytest.mark.parametrize(
    ("name", "channels", "size", "convolved", "width", "stages"),
    [
        ("lenet", 1, 28, 50 * 4 * 4, 500, 3),
        ("dann_mnist", 3, 28, 48 * 4 * 4, 100, 3),
        ("dann_mnist_norm", 3, 28, 48 * 4 * 4, 100, 3),
        ("dann_svhn", 3, 32, 128 * 3 * 3, 3072, 4),
        ("dann_gtsrb", 3, 40, 256 * 2 * 2, 512, 4),
        ("dsn_pose", 4, 64, 64 * 16 * 16, 128, 3),
        ("resnet8", 1, 28, 64, 64, 3),
        ("alexnet", 3, 227, 256 * 6 * 6, 4096, 4),
        ("vgg16", 3, 224, 512 * 7 * 7, 4096, 6),
        ("resnet18", 1, 224, 512, 512, 4),
        ("resnet50", 4, 224, 2048, 2048, 4),
        ("timm:resnet18", 3, 224, 512, 512, 4),
    ],
)
def test_a_backbone_has_its_papers_widths(name, channels, size, convolved, width, stages):
    with torch.device("meta"):
        encoder = Encoder(name, channels, size)
        assert encoder(torch.zeros(2, channels, size, size)).shape == (2, width)
    assert (encoder.convolved_width, stage_count(name)) == (convolved, stages)
    staged = [weight for stage in encoder.stages() for weight in stage]
    assert list(map(id, staged)) == list(map(id, encoder.parameters()))


def test_a_standardising_backbone_ignores_an_images_tint_and_contrast():
    torch.manual_seed(0)
    encoder, images = Encoder("dann_mnist_norm", 3, 16), torch.rand(2, 3, 16, 16)
    faded = images / 2 + 0.5 * torch.rand(2, 3, 1, 1)
    torch.testing.assert_close(encoder(faded), encoder(images), atol=2e-3, rtol=0)
    assert (encoder(images[:1]) - encoder(images[1:])).abs().max() > 0.05
    assert encoder(torch.ones(1, 3, 16, 16)).isfinite().all()


@pytest.mark.parametrize("name", [*BACKBONES, "timm:test_vit", "timm:test_convnext"])
def test_a_backbone_takes_its_smallest_image(name):
    size = 16 if name == "timm:test_vit" else find_backbone(name).smallest_image  # one patch
    with torch.device("meta"):
        encoder = Encoder(name, 3, size)
        assert encoder(torch.zeros(2, 3, size, size)).shape == (2, encoder.width)
    assert sum(map(len, encoder.stages())) == len([*encoder.parameters()])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"backbone": "resnet19"}, "resnet18"),
        ({"backbone": "timm:resnet18.a1_in1"}, "Did you mean 'timm:resnet18.a1_in1k'"),
        ({"backbone": "alexnet"}, "image_size of at least 63"),
        ({"backbone": "timm:test_vit", "image_size": 40}, "a multiple of 16, such as 32 or 48"),
        ({"backbone": "timm:inception_v3", "image_size": 40}, "fails at an image_size of 40"),
        ({"backbone": "timm:mixer_s32_224", "image_size": 64}, "image_size of 224"),
        ({"weights": "timm/resnet18.a1_in1k"}, "trains from scratch"),
        (RESNET | {"weights": "absent.safetensors"}, "no weights file"),
    ],
)
def test_a_backbone_that_cannot_run_is_refused_when_planned(keys, message, quickstart_data):
    with pytest.raises(InputError, match=message):
        plan_trial(quickstart_data, "source_only", **keys)


def starting_encoder(data_dir, **keys):
    spec = plan_trial(data_dir, "source_only", **keys)
    return Training(spec, data_dir, ONE_THREAD).method.encoder.eval()


def assert_computes_the_same_features(encoder, name, weights):
    reference = get_model(name).eval()
    reference.load_state_dict(weights)
    reference.fc = nn.Identity()
    images = torch.rand(2, 1, 32, 32)
    assert agree(encoder(images), reference((images.expand(-1, 3, -1, -1) - MEAN) / STD), 1e-4)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_a_trial_starts_from_the_weights_of_a_hub_model(name, tmp_path):
    model = f"timm/{name}.a1_in1k"
    try:
        path = huggingface_hub.hf_hub_download(model, "model.safetensors")
    except OSError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {type(error).__name__}")
    encoder = starting_encoder(tmp_path, backbone=name, image_size=32, weights=model)
    assert_computes_the_same_features(encoder, name, load_file(path))


def test_default_weights_are_torchvisions_first_edition(tmp_path, monkeypatch):
    weights, asked = get_model("resnet18").state_dict(), []
    monkeypatch.setattr(WeightsEnum, "get_state_dict", lambda w, **_: asked.append(w) or weights)
    encoder = starting_encoder(tmp_path, weights="default", **RESNET)
    assert_computes_the_same_features(encoder, "resnet18", weights)
    find_backbone("resnet50").published_weights()
    assert asked == [get_model_weights(name).IMAGENET1K_V1 for name in ("resnet18", "resnet50")]


@pytest.mark.parametrize("weights", ["default", "someone/model"])
def test_weights_that_cannot_be_had_are_an_error(weights, quickstart_data, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    monkeypatch.setattr(WeightsEnum, "get_state_dict", unreachable)
    with pytest.raises(InputError, match=f"Could not get the {weights} weights .*no route"):
        plan_trial(quickstart_data, "source_only", weights=weights, **RESNET)


def test_a_file_with_only_part_of_the_weights_is_an_error(quickstart_data, tmp_path):
    save_file({"conv1.weight": torch.zeros(64, 3, 7, 7)}, path := tmp_path / "part.safetensors")
    with pytest.raises(InputError, match=r"they have no bn1\.weight"):
        plan_trial(quickstart_data, "source_only", weights=str(path), **RESNET)


@pytest.mark.parametrize("name", ["source_only", "dac_sc"])
@pytest.mark.parametrize("frozen", [True, False])
def test_frozen_batch_norm_keeps_its_statistics_and_trains_its_weights(frozen, name):
    method = build(name, backbone="resnet8", freeze_bn=frozen).eval().train()
    method.step_losses(batch_at(0))["class"].backward()
    norms = [module for module in method.modules() if isinstance(module, nn.BatchNorm2d)]
    assert {bool(norm.running_mean.any()) for norm in norms} == {not frozen}
    assert all(norm.weight.grad.any() for norm in norms)


def test_frozen_stages_get_no_gradient():
    method = build("source_only", backbone="resnet8", frozen_stages=2)
    method.step_losses(batch_at(0))["class"].backward()
    weights = method.encoder.network.named_parameters()
    assert {name.split(".")[0] for name, weight in weights if weight.grad is not None} == {"layer3"}


@pytest.mark.parametrize("passes", ["joint", "separate"])
def test_domains_share_batch_statistics_in_a_joint_pass_only(passes):
    method, batch = build("dann", 2, backbone="resnet8", passes=passes), batch_at(0, 2)
    domains = [*batch.source.images.split(EACH), batch.target]
    together = method.encoder(torch.cat(domains))
    apart = torch.cat([method.encoder(images) for images in domains])
    source, target = method.encode_both(batch)
    assert not agree(together, apart, 1e-2)
    assert agree(torch.cat([source, target]), together if passes == "joint" else apart)
    assert len(target) == EACH
