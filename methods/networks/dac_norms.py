"""DAC's normalisation layers.

The paper composes one feature map's Fourier amplitudes with another's phases. Batch and instance
norm only scale a spectrum and move its zero frequency, where the phase is just a sign, so each
layer has an exact form without an FFT. `transform="fft"` computes the literal definition.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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
        m = f.detach().mean((2, 3))
        mu = m.mean(0) if self.training else self.running_mean
        assert mu is not None
        flipped = (m >= self.content_lambda * mu) != (m >= mu)
        normalised = super().forward(f)
        shift = -2 * flipped * (normalised.mean((2, 3)) - self.bias)
        return normalised + shift[:, :, None, None].to(normalised.dtype)

    def _by_fft(self, f: Tensor) -> Tensor:
        mu = f.mean((0, 2, 3)) if self.training else self.running_mean
        assert mu is not None
        statistics = self.running_mean, self.running_var
        normalised = F.batch_norm(f, *statistics, training=self.training, eps=self.eps)
        content = f - self.content_lambda * _per_channel(mu)
        composed = _compose(_spectrum(normalised).abs(), content)
        return composed * _per_channel(self.weight) + _per_channel(self.bias)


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
        """λ_norm·IN(f) + λ_org·f and the affine transform, as one scale and shift a map."""
        norm, original = self.shares()
        mean = f.mean((2, 3), keepdim=True)
        centred = f - mean
        variance = centred.square().mean((2, 3), keepdim=True)
        weight, bias = _per_channel(self.weight), _per_channel(self.bias)
        scale = weight * (norm * torch.rsqrt(variance + self.eps) + original)
        return torch.addcmul(weight * original * mean + bias, centred, scale)

    def _by_fft(self, f: Tensor) -> Tensor:
        norm, original = self.shares()
        normalised = F.layer_norm(f, f.shape[2:], eps=self.eps)  # instance norm, even of 1 × 1 maps
        amplitudes = norm * _spectrum(normalised).abs() + original * _spectrum(f).abs()
        return _compose(amplitudes, f) * _per_channel(self.weight) + _per_channel(self.bias)


def _spectrum(maps: Tensor) -> Tensor:
    return torch.fft.fft2(maps.to(torch.promote_types(maps.dtype, torch.float32)))


def _compose(amplitudes: Tensor, content: Tensor) -> Tensor:
    return torch.fft.ifft2(torch.polar(amplitudes, _spectrum(content).angle())).real


def _per_channel(values: Tensor) -> Tensor:
    return values[:, None, None]
