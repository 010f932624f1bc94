"""DAC's normalisation layers.

The paper composes one feature map's Fourier amplitudes with another's phases. Batch and instance
norm only scale a spectrum and move its zero frequency, where the phase is just a sign, so each
layer has an exact form without an FFT. `transform="fft"` computes the literal definition.
"""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

Transform = Literal["exact", "fft"]

STYLE_TEMPERATURE = 0.1


class CCNorm(nn.BatchNorm2d):
    """The amplitudes of BN(f) with the phases of f − λμ.

    λ reaches the output only through a sign, so it has no gradient and is a constant here.
    """

    def __init__(
        self, channels: int, content_lambda: float = 0.5, transform: Transform = "exact"
    ) -> None:
        super().__init__(channels)
        self.content_lambda, self.transform = content_lambda, transform

    def forward(self, f: Tensor) -> Tensor:
        return self._by_fft(f) if self.transform == "fft" else self._exact(f)

    def _exact(self, f: Tensor) -> Tensor:
        """Batch norm, with a map's mean mirrored wherever batch norm flipped its sign."""
        m = _means(f.detach())
        assert self.running_mean is not None
        mu = m.mean(0) if self.training else _per_channel(self.running_mean)
        flipped = (m >= self.content_lambda * mu) != (m >= mu)
        normalised = super().forward(f)
        shift = -2 * flipped * (_means(normalised) - _per_channel(self.bias))
        return normalised.add_(shift.to(normalised.dtype))

    def _by_fft(self, f: Tensor) -> Tensor:
        mu = f.mean((0, 2, 3)) if self.training else self.running_mean
        assert mu is not None
        normalised = self._without_affine(f)
        content = f - self.content_lambda * _per_channel(mu)
        composed = _compose(_spectrum(normalised).abs(), content)
        return composed * _per_channel(self.weight) + _per_channel(self.bias)

    def _without_affine(self, f: Tensor) -> Tensor:
        if not self.training:
            return F.batch_norm(f, self.running_mean, self.running_var, eps=self.eps)
        super().forward(f.detach())  # updates the stored statistics, whatever the momentum
        return F.batch_norm(f, None, None, training=True, eps=self.eps)


class PCNorm(CCNorm):
    """The amplitudes of BN(f) with the phases of f."""

    def __init__(self, channels: int, transform: Transform = "exact") -> None:
        super().__init__(channels, 0.0, transform)


class SCNorm(nn.Module):
    """A learned blend of the amplitudes of IN(f) and of f, with the phases of f."""

    eps = 1e-5

    def __init__(self, channels: int, transform: Transform = "exact") -> None:
        super().__init__()
        self.transform = transform
        self.logits = nn.Parameter(torch.zeros(2))
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def shares(self) -> Tensor:
        """λ_norm and λ_org."""
        return torch.softmax(self.logits / STYLE_TEMPERATURE, dim=0)

    def forward(self, f: Tensor) -> Tensor:
        return self._by_fft(f) if self.transform == "fft" else self._exact(f)

    def _exact(self, f: Tensor) -> Tensor:
        norm, original = self.shares()
        weight, bias = _per_channel(self.weight), _per_channel(self.bias)
        return _Blend.apply(f, norm * weight, original * weight, bias, self.eps)

    def _by_fft(self, f: Tensor) -> Tensor:
        norm, original = self.shares()
        normalised = F.layer_norm(f, f.shape[2:], eps=self.eps)  # instance norm, even of 1 × 1 maps
        amplitudes = norm * _spectrum(normalised).abs() + original * _spectrum(f).abs()
        return _compose(amplitudes, f) * _per_channel(self.weight) + _per_channel(self.bias)


class _Blend(torch.autograd.Function):
    """a·IN(f) + b·f + c, as one scale and shift per map. Autograd would read f twice as often."""

    @staticmethod
    def forward(context: Any, f: Tensor, a: Tensor, b: Tensor, c: Tensor, eps: float) -> Tensor:
        mean = _means(f)
        centred = f - mean
        work = centred * centred
        inverse_std = torch.rsqrt(_means(work) + eps)
        scale = a * inverse_std + b
        context.save_for_backward(centred, mean, inverse_std, a, scale)
        return torch.addcmul(b * mean + c, centred, scale, out=work).to(f.dtype)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        centred, mean, inverse_std, a, scale = context.saved_tensors
        pixels = centred.shape[2] * centred.shape[3]
        work = gradient * centred
        along_centred, along_ones = _means(work), _means(gradient)
        slope = -a * inverse_std
        torch.addcmul(slope * along_ones, centred, slope * inverse_std**2 * along_centred, out=work)
        return (
            work.addcmul_(gradient, scale),
            pixels * (along_centred * inverse_std).sum(0),
            pixels * (along_centred + along_ones * mean).sum(0),
            pixels * along_ones.sum(0),
            None,
        )


def _means(maps: Tensor) -> Tensor:
    """Each map's mean, as a sum: the gradient of `mean` would allocate a full-size tensor."""
    precise = torch.promote_types(maps.dtype, torch.float32)
    return maps.sum((2, 3), keepdim=True, dtype=precise) / (maps.shape[2] * maps.shape[3])


def _spectrum(maps: Tensor) -> Tensor:
    return torch.fft.fft2(maps.to(torch.promote_types(maps.dtype, torch.float32)))


def _compose(amplitudes: Tensor, content: Tensor) -> Tensor:
    return torch.fft.ifft2(torch.polar(amplitudes, _spectrum(content).angle())).real


def _per_channel(values: Tensor) -> Tensor:
    return values[:, None, None]
