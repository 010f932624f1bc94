"""The one policy for batch norm: which images move an encoder's statistics, and which score them.

    passes: joint       all domains share a pass, and one set of statistics
    passes: separate    each has its own pass, and the source and the target their own statistics
    passes: held        only source images move the statistics, which normalise the target too
    freeze_bn           no image moves the backbone's, whatever the method

An encoder's layers always hold the statistics that score the target.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, Literal

from torch import Tensor, nn

from dabench.common_keys import Settings
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.encoder import Encoder

Kinds = tuple[type[nn.Module], ...]

BATCH_NORMS: Kinds = nn.BatchNorm1d, nn.BatchNorm2d
ALL_NORMS: Kinds = *BATCH_NORMS, nn.LayerNorm, nn.GroupNorm
A_NORM = {"bottleneck": 256}  # the keys that give any encoder a batch norm
VERSION = 2  # of the trials in which the domains have their own statistics, or `freeze_bn` decides


def norms_in(network: nn.Module, kinds: Kinds = BATCH_NORMS) -> nn.ModuleList:
    return nn.ModuleList(layer for layer in network.modules() if isinstance(layer, kinds))


def frozen_norms(encoder: Encoder, settings: Settings) -> nn.ModuleList:
    return norms_in(encoder.network, (nn.BatchNorm2d,) if settings.freeze_bn else ())


def movable_norms(encoder: Encoder, settings: Settings) -> nn.ModuleList:
    frozen = set(frozen_norms(encoder, settings))
    return nn.ModuleList(layer for layer in norms_in(encoder) if layer not in frozen)


class SourceNorms(nn.ModuleList):
    """The source's own statistics, for each layer that it is given. With no layers it does nothing.

    The training loop gives it the layers, and says which images each stage sees.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers: list[Any] = []
        self.held = False
        self.stage_sees: Literal["all", "source", "target"] = "source"

    def attach(self, layers: Iterable[Any], held: bool = False) -> None:
        self.layers, self.held = [layer for layer in layers if layer.track_running_stats], held
        self.extend(nn.BatchNorm1d(layer.num_features, affine=False) for layer in self.layers)

    def split_off(self) -> None:
        """Call this before the first target image. Until then, the layers' are the source's."""
        _copy(self.layers, self)
        for own in self:  # a method that never tells its domains apart leaves this count at 0
            own.get_buffer("num_batches_tracked").fill_(self.stage_sees == "target")

    @contextmanager
    def source_pass(self) -> Iterator[None]:
        apart = self.stage_sees != "source"
        with _swapped(self.layers, self) if apart else nullcontext():
            yield
        if apart and self.held:
            _copy(self, self.layers)

    @contextmanager
    def target_pass(self) -> Iterator[None]:
        learning = nn.ModuleList(layer for layer in self.layers if self.held and layer.training)
        learning.eval()
        yield
        learning.train()

    @contextmanager
    def scoring(self, domain: Literal["source", "target"]) -> Iterator[None]:
        apart = domain == "source" and self.stage_sees != "source"
        measured = apart and any(own.num_batches_tracked for own in self)
        with _swapped(self.layers, self) if measured else nullcontext():
            yield

    def hold(self) -> None:
        """A stage of target images alone is one long target pass."""
        if self.held and self.stage_sees == "target":
            nn.ModuleList(self.layers).eval()


@contextmanager
def statistics_held(network: nn.Module) -> Iterator[None]:
    """Passes inside the block leave no trace in batch norm's statistics."""
    kept = {norm: dict(norm.named_buffers(recurse=False)) for norm in norms_in(network)}
    _copy(kept, kept)
    try:
        yield
    finally:
        for norm, buffers in kept.items():
            for name, buffer in buffers.items():
                setattr(norm, name, buffer)


def follow_batch(network: nn.Module, images: Tensor, momentum: float) -> None:
    """Makes each batch norm use this batch's statistics, and move its stored ones towards them.

    A single image has no variance, so it is normalised by the stored statistics.
    """
    for norm in norms_in(network):
        norm.train(len(images) > 1).momentum = momentum  # type: ignore[assignment]


def _copy(origins: Iterable[nn.Module], layers: Iterable[nn.Module]) -> None:
    """As new tensors, because a backward pass may still need the old ones."""
    for origin, layer in zip(origins, layers, strict=True):
        for name, buffer in list(origin.named_buffers(recurse=False)):
            setattr(layer, name, buffer.clone())


@contextmanager
def _swapped(layers: Sequence[nn.Module], others: Iterable[nn.Module]) -> Iterator[None]:
    def swap() -> None:
        for layer, other in zip(layers, others, strict=True):
            for name, buffer in list(other.named_buffers()):
                setattr(other, name, getattr(layer, name))
                setattr(layer, name, buffer)

    swap()
    try:
        yield
    finally:
        swap()


def has_norm(settings: Settings) -> bool:
    """A plain backbone, such as LeNet, has no normalisation layer of any kind."""
    plain = settings.frozen or find_backbone(settings.backbone).plain
    return _in_bottleneck(settings) or not plain


def has_movable_norm(settings: Settings) -> bool:
    """Whether the encoder runs a batch norm whose statistics may move."""
    in_backbone = not settings.freeze_bn and norms_in(_running_backbone(settings))
    return _in_bottleneck(settings) or bool(in_backbone)


def has_trainable_norm(settings: Settings) -> bool:
    if _in_bottleneck(settings):
        return True
    norms = norms_in(_running_backbone(settings), ALL_NORMS)
    return any(parameter.requires_grad for parameter in norms.parameters())


def _in_bottleneck(settings: Settings) -> bool:
    return bool(settings.bottleneck) and settings.bottleneck_norm


def _running_backbone(settings: Settings) -> nn.Module:
    """With `frozen` no backbone runs, because its features are stored."""
    if settings.frozen:
        return nn.Identity()
    return _outline(settings.backbone, settings.frozen_stages)


@cache
def _outline(name: str, frozen_stages: int) -> nn.Module:
    """The backbone's layers, with the frozen stages marked."""
    backbone = find_backbone(name)
    network = backbone.outline()
    for stage in backbone.stages(network)[:frozen_stages]:
        for parameter in stage:
            parameter.requires_grad = False
    return network
