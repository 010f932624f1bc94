"""DAC's layers against the paper's definition, written here with Fourier transforms."""

import pytest
import torch
from torch import nn

from dabench.methods import CCNorm, PCNorm, SCNorm
from support.bare_methods import agree, noise

CHANNELS, EPS = 5, 1e-5


def compose(style, content):
    """The image with these amplitudes, and the phases of `content`."""
    spectrum = torch.fft.fft2(content)
    return torch.fft.ifft2(style * spectrum / spectrum.abs()).real


def amplitudes(maps):
    return torch.fft.fft2(maps).abs()


def affine(maps, layer):
    return maps * layer.weight.view(-1, 1, 1) + layer.bias.view(-1, 1, 1)


def content_definition(f, layer, share):
    if layer.training:
        variance, mean = torch.var_mean(f, (0, 2, 3), correction=0, keepdim=True)
    else:
        variance, mean = layer.running_var.view(-1, 1, 1), layer.running_mean.view(-1, 1, 1)
    normalised = (f - mean) / (variance + EPS).sqrt()
    return affine(compose(amplitudes(normalised), f - share * mean), layer)


def style_definition(f, layer):
    variance, mean = torch.var_mean(f, (2, 3), correction=0, keepdim=True)
    share = torch.sigmoid((layer.logits[0] - layer.logits[1]) / 0.1)
    blend = share * amplitudes((f - mean) / (variance + EPS).sqrt()) + (1 - share) * amplitudes(f)
    return affine(compose(blend, f), layer)


def maps(height=6, width=7):
    """Their means lie on both sides of zero and of their channel's mean."""
    offsets = noise(8, CHANNELS, 1, 1, seed=1) + noise(CHANNELS, 1, 1, seed=2)
    return (noise(8, CHANNELS, height, width) + offsets).requires_grad_()


def trained(layer, training):
    layer.double().train(training)
    for seed, (name, value) in enumerate(layer.state_dict().items(), start=3):
        if value.is_floating_point():
            drawn = noise(*value.shape, seed=seed)
            value.copy_({"running_var": drawn.exp(), "logits": drawn / 10}.get(name, drawn))
    return layer


def assert_same_values_and_gradients(layer, definition, f):
    expected, found = definition(f), layer(f)
    assert agree(found, expected, 1e-12)
    inputs, upstream = [f, *layer.parameters()], noise(*f.shape, seed=9)
    gradients = (torch.autograd.grad(output, inputs, upstream) for output in (found, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert agree(ours, theirs, 1e-11)


both_modes = pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
both_transforms = pytest.mark.parametrize("transform", ["exact", "fft"])


@both_modes
@both_transforms
@pytest.mark.parametrize("size", [(6, 7), (1, 1)])
@pytest.mark.parametrize("share", [None, 0.5, 0.2], ids=["pc", "cc", "cc0.2"])
def test_pcnorm_and_ccnorm_equal_their_definitions(share, size, transform, training):
    layer = PCNorm(CHANNELS, transform) if share is None else CCNorm(CHANNELS, share, transform)
    layer, f = trained(layer, training), maps(*size)
    assert_same_values_and_gradients(layer, lambda f: content_definition(f, layer, share or 0), f)
    # Some means were mirrored, so plain batch norm would not have passed.
    assert not agree(layer(f), content_definition(f, layer, 1), 1e-3)


@both_modes
@both_transforms
def test_scnorm_equals_its_definition(transform, training):
    layer = trained(SCNorm(CHANNELS, transform), training)
    assert_same_values_and_gradients(layer, lambda f: style_definition(f, layer), maps())


@both_transforms
@pytest.mark.parametrize("momentum", [0.1, 0.0, None])  # None: the mean, as weight averaging needs
def test_ccnorm_at_lambda_1_is_batch_norm_and_keeps_the_same_statistics(transform, momentum):
    ours, plain = CCNorm(CHANNELS, 1.0, transform).double(), nn.BatchNorm2d(CHANNELS).double()
    ours.momentum = plain.momentum = momentum
    for batch in (maps(), 2 * maps() + 1):
        assert agree(ours(batch), plain(batch), 1e-12)
    assert torch.allclose(ours.running_mean, plain.running_mean, rtol=1e-12, atol=1e-12)
    assert agree(ours.running_var, plain.running_var)


def test_the_definition_gives_ccnorms_lambda_no_gradient():
    share = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    output = content_definition(maps(), trained(CCNorm(CHANNELS), True), share)
    [slope] = torch.autograd.grad(output, share, noise(*output.shape, seed=9))
    assert abs(slope) < 1e-10


def test_scnorm_starts_halfway_between_instance_norm_and_the_identity():
    f = maps()
    assert agree(SCNorm(CHANNELS).double()(f), (nn.InstanceNorm2d(CHANNELS)(f) + f) / 2)


@pytest.mark.parametrize("kind", [PCNorm, CCNorm, SCNorm])
def test_a_dead_map_in_bfloat16_gives_finite_values_and_gradients(kind):
    f = maps().detach().bfloat16()
    f[:, 0] = 0
    with torch.autocast("cpu", torch.bfloat16):
        output = kind(CHANNELS)(f.requires_grad_())
    output.float().square().sum().backward()
    assert output.dtype == torch.bfloat16
    assert output.isfinite().all() and f.grad.isfinite().all()
