import pytest
import timm
import torch
from torch import nn
from torchvision.models import resnet18, resnet50

from dabench.errors import InputError
from dabench.methods import CCNorm, PCNorm, SCNorm, convert_resnet
from dabench.methods.networks.small import resnet8
from dabench.orchestrator.trial.loop import train
from support.bare_methods import agree, batch_at, build, noise
from support.trials import plan_trial


def places(network, kind):
    return [name for name, module in network.named_modules() if type(module) is kind]


def weightless(builder, *arguments, **keys):
    with torch.device("meta"):
        return convert_resnet(builder(), *arguments, **keys)


SHORTCUTS = [f"layer{stage}.0.downsample.1" for stage in (1, 2, 3, 4)]


@pytest.mark.parametrize("builder", [resnet50, lambda: timm.create_model("resnet50")])
def test_one_call_gives_the_papers_two_resnet50s(builder):
    p, sc = weightless(builder, "p"), weightless(builder)
    assert (places(p, PCNorm), places(p, SCNorm)) == (SHORTCUTS, [])
    assert places(sc, CCNorm) == SHORTCUTS
    assert places(sc, SCNorm) == ["layer1.3", "layer2.4", "layer3.6"]
    assert [len(sc.get_submodule(name).weight) for name in places(sc, SCNorm)] == [256, 512, 1024]


@pytest.mark.parametrize(
    ("keys", "kind", "expected"),
    [
        ({}, CCNorm, SHORTCUTS[1:]),  # a ResNet-18's first stage has no projection
        ({"content_stages": [3]}, CCNorm, [SHORTCUTS[2]]),
        ({"content_stages": [1], "content_position": "residual"}, CCNorm, ["layer1.0.bn2"]),
        (
            {"content_stages": [2], "content_position": "both"},
            CCNorm,
            ["layer2.0.bn2", SHORTCUTS[1]],
        ),
        ({"style_stages": []}, SCNorm, []),
        ({"style_stages": [4]}, SCNorm, ["layer4.2"]),
        ({"style_stages": [2], "style_position": "block"}, SCNorm, ["layer2.1", "layer2.3"]),
    ],
)
def test_layers_go_where_they_are_asked_to(keys, kind, expected):
    assert places(weightless(resnet18, **keys), kind) == expected


def test_conversion_keeps_weights_statistics_and_mode():
    network, images = resnet8(3, 16).double(), noise(4, 3, 16, 16)
    network(images)  # which moves the statistics
    for weight in network.parameters():
        nn.init.normal_(weight, std=0.3)
    before = network.eval()(images)
    convert_resnet(network, content_lambda=1.0, style_stages=[])  # CCNorm is then batch norm
    assert len(places(network, CCNorm)) == 2
    assert agree(network(images), before, 1e-12)


@pytest.mark.parametrize(
    ("network", "keys", "message"),
    [
        (nn.Linear(1, 1), {}, "no stages"),
        (resnet8(3, 16), {"style_stages": [4]}, "stages 1 to 3, and no 4"),
        (convert_resnet(resnet8(3, 16)), {}, "converted already"),
    ],
)
def test_a_network_that_cannot_be_converted_is_refused(network, keys, message):
    with pytest.raises(ValueError, match=message):
        convert_resnet(network, **keys)


def test_a_methods_keys_place_its_layers():
    network = build("dac_sc", backbone="resnet8", content_stages=3, style_stages=13).encoder.network
    assert places(network, CCNorm) == ["layer3.0.downsample.1"]
    assert places(network, SCNorm) == ["layer1.1", "layer3.1"]
    assert not places(build("dac_p", backbone="resnet8", content_stages=0), PCNorm)


def test_only_a_style_layer_before_a_frozen_stage_is_frozen():
    method = build("dac_sc", backbone="resnet8", frozen_stages=2)
    assert [layer.logits.requires_grad for layer in method.style_norms] == [False, True]
    assert not method.encoder.network.layer2[0].downsample[1].weight.requires_grad


@pytest.mark.parametrize("name", ["dac_p", "dac_sc"])
def test_both_transforms_give_a_whole_network_the_same_loss(name):
    exact, fft = (build(name, backbone="resnet8", transform=t) for t in ("exact", "fft"))
    assert {m.transform for m in fft.modules() if isinstance(m, CCNorm | SCNorm)} == {"fft"}
    assert agree(exact.losses(batch_at(0))["class"], fft.losses(batch_at(0))["class"], 1e-10)


def test_each_style_lambda_is_learned_and_logged(quickstart_data):
    spec = plan_trial(quickstart_data, "dac_sc", steps=2, eval_every=1)
    first, second = (evaluation.losses for evaluation in train(spec, quickstart_data).history)
    for name in "monitor/style_lambda_1", "monitor/style_lambda_2":
        assert first[name] == 0.5 != second[name]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"backbone": "lenet"}, "lenet is not one"), ({"style_stages": 14}, "has stages 1 to 3")],
)
def test_an_impossible_placement_is_refused_when_planned(quickstart_data, keys, message):
    with pytest.raises(InputError, match=message):
        plan_trial(quickstart_data, "dac_sc", **keys)
