import pytest
import torch
import torch.nn.functional as F
from torch import nn

from dabench.orchestrator.trial import winograd


@pytest.mark.parametrize(
    ("count", "inputs", "outputs", "height", "width"),
    [(3, 64, 128, 28, 28), (70, 128, 64, 7, 7), (13, 128, 128, 9, 14), (1, 64, 64, 57, 59)],
)
def test_values_and_gradients_are_those_of_a_convolution(count, inputs, outputs, height, width):
    torch.manual_seed(0)
    layer = winograd.WinogradConv2d(inputs, outputs, 3, padding=1, bias=False)
    maps = torch.randn(count, inputs, height, width, requires_grad=True)
    result = layer(maps)
    assert "_Convolution" in result.grad_fn.name()
    exact, upstream = F.conv2d(maps, layer.weight, padding=1), torch.randn_like(result)
    for ours, theirs in zip(
        [result, *torch.autograd.grad(result, [maps, layer.weight], upstream)],
        [exact, *torch.autograd.grad(exact, [maps, layer.weight], upstream)],
        strict=True,
    ):
        assert (ours - theirs).norm() < 2e-5 * theirs.norm()


def test_a_frozen_layer_passes_the_gradient_on_and_evaluation_agrees():
    torch.manual_seed(0)
    layer = winograd.WinogradConv2d(64, 96, 3, padding=1, bias=False).requires_grad_(False)
    maps = torch.randn(9, 64, 13, 15, requires_grad=True)
    result, exact = layer(maps), F.conv2d(maps, layer.weight, padding=1)
    [ours], [theirs] = (torch.autograd.grad(y.square().sum(), maps) for y in (result, exact))
    assert (ours - theirs).norm() < 2e-5 * theirs.norm()
    with torch.no_grad():
        assert torch.equal(layer(maps), result)


def test_only_wide_plain_layers_are_replaced():
    plain = {"kernel_size": 3, "padding": 1, "bias": False}
    others = {"stride": 2}, {"groups": 2}, {"dilation": 2}, {"bias": True}, {"padding": 0}
    layers = nn.ModuleList(nn.Conv2d(64, 64, **plain | other) for other in ({}, *others))
    winograd.use_winograd(layers.append(nn.Conv2d(3, 64, **plain)))
    assert [type(layer) for layer in layers] == [winograd.WinogradConv2d] + [nn.Conv2d] * 6
