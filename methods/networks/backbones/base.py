"""What dabench needs to know about a backbone. Each library's backbones extend this."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
HASH_MARK = "#"  # in a name, it comes before the hash of the backbone's definition
TEXT_TOWER = "text tower/"  # in stored weights, it comes before the names of that tower's tensors

Weights = list[nn.Parameter]  # the parameters of one stage of a backbone
Tap = Callable[[int, Tensor], Tensor | None]


@dataclass(frozen=True)
class Backbone:
    name: str
    build: Callable[[int, int], nn.Module]  # takes the images' channels and size
    smallest_image: int = 1
    small: bool = False  # a small network reads every channel and always trains from scratch
    residual: bool = False  # it has torchvision's ResNet layers, under their names
    label_head: tuple[int, ...] = ()  # widths of the hidden layers in its paper's classifier
    mean: tuple[float, ...] = (0.5,)
    std: tuple[float, ...] = (0.5,)
    native_size: int = 224  # the image size that its stored weights are for
    default_weights: str = ""  # what `weights: default` means; empty for a random start
    definition: str = ""  # what a spec must hold when the name is not enough to build it
    version: int = 1  # raise it when a change moves this backbone's numbers
    interpolation: str = "bilinear"  # how images are resized for it, unless they are augmented

    # PyTorch's `meta` device computes shapes without any arithmetic.
    quick_device: ClassVar[str] = "meta"

    @property
    def plain(self) -> bool:
        """Whether it is convolutions named `features`, then dense layers named `classifier`."""
        return False

    @property
    def arguments(self) -> str:
        """What names it on a command line."""
        return self.name

    @property
    def weights_key(self) -> str:
        """Names the layout of its weights, so that stored weights are reused only if they fit."""
        return self.name

    def published_weights(self) -> Mapping[str, Tensor]:
        """Download the weights that `weights: default` means."""
        raise NotImplementedError

    def size_for(self, weights: Mapping[str, Tensor]) -> int:
        """The image size at which its tensors have the shapes of these weights."""
        return self.native_size

    def stage_ends(self, network: nn.Module) -> dict[int, nn.Module]:
        """The layer that puts out each stage's maps. Stage 0 is a ResNet's or a ViT's stem."""
        raise NotImplementedError

    def stages(self, network: nn.Module) -> list[Weights]:
        """The network's parameters from input to output. The stem is part of the first stage."""
        ends = [layer for stage, layer in self.stage_ends(network).items() if stage]
        return split_after(network.parameters(), ends[:-1])

    def outline(self) -> nn.Module:
        """The network, for a look at its layers. Its weights may have no values."""
        with self._trying_out(self.quick_device):
            return self.build(3, self.native_size)

    def stage_count(self) -> int:
        return len(self.stages(self.outline())) + self.plain

    @contextmanager
    def tapping(self, network: nn.Module, tap: Tap) -> Iterator[None]:
        """Within this context, the network calls `tap` after each stage."""
        with ExitStack() as hooks:
            for stage, layer in self.stage_ends(network).items():
                hook = partial(self._call_tap, network, tap, stage)
                hooks.enter_context(layer.register_forward_hook(hook))
            yield

    def _call_tap(
        self, network: nn.Module, tap: Tap, stage: int, layer: nn.Module, inputs: Any, output: Any
    ) -> Any:
        if isinstance(output, tuple):  # some blocks also put out their attention weights
            maps = tap(stage, output[0])
            return None if maps is None else (maps, *output[1:])
        if output.dim() == 4 and any(map(puts_channels_last, (network, layer))):
            maps = tap(stage, output.permute(0, 3, 1, 2))
            return None if maps is None else maps.permute(0, 2, 3, 1)
        return tap(stage, output)

    def for_inference(self, network: nn.Module) -> nn.Module:
        """The network in a quicker form, if it has one. That form needs float32."""
        return network

    def warnings(self, weights: str) -> list[str]:
        """What may surprise a user who starts it from these weights."""
        return []

    def size_objection(self, size: int) -> str | None:
        """Why it cannot take images of this size, if it cannot."""
        if size < self.smallest_image:
            return f"{self.name} needs an image_size of at least {self.smallest_image}"
        return _tried(self, size)

    def objection_from_a_pass(self, size: int) -> str | None:
        """Pass two blank images through it, as training would."""
        # A few operations do not run on the quick device, so the CPU confirms each failure.
        for device in dict.fromkeys([self.quick_device, "cpu"]):
            try:
                with self._trying_out(device):
                    return self._inspect(self.build(3, size).eval(), size)
            except Exception as error:  # a network can fail in any way
                cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        return f"{self.name} fails at an image_size of {size} ({cause.rstrip('.')})"

    def _inspect(self, network: nn.Module, size: int) -> str | None:
        if (patch := self.patch_size(network)) and size % patch:
            near = [side for side in (size // patch * patch, -(-size // patch) * patch) if side]
            return (
                f"{self.name} needs an image_size that is a multiple of {patch}, "
                f"such as {' or '.join(map(str, near))}"
            )
        images = torch.zeros(2, 3, size, size).contiguous(memory_format=torch.channels_last)
        features = network(images)
        if not (isinstance(features, Tensor) and features.dim() == 2 and len(features) == 2):
            found = getattr(features, "shape", type(features).__name__)
            return f"{self.name} must give one vector per image, but for 2 images it gave {found}"
        return None

    def patch_size(self, network: nn.Module) -> int | None:
        """A transformer would ignore the edge of an image whose size is no multiple of this."""
        return None

    @staticmethod
    @contextmanager
    def _trying_out(device: str) -> Iterator[None]:
        with torch.device(device), torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield


@cache
def only_stem_puts_channels_last(backbone: Backbone) -> bool:
    stem = getattr(network := backbone.outline(), "patch_embed", network)
    return puts_channels_last(stem) and not puts_channels_last(network)


@cache
def _tried(backbone: Backbone, size: int) -> str | None:
    return backbone.objection_from_a_pass(size)


def puts_channels_last(module: nn.Module) -> bool:
    """timm's Swin says so of all its stages, and its DINOv3 of its stem alone."""
    return getattr(module, "output_fmt", None) == "NHWC"


def split_after(parameters: Iterable[nn.Parameter], layers: Sequence[nn.Module]) -> list[Weights]:
    """Split the parameters after the last one of each layer."""
    ends = {parameter for layer in layers for parameter in [*layer.parameters()][-1:]}
    stages: list[Weights] = [[]]
    for parameter in parameters:
        stages[-1].append(parameter)
        if parameter in ends:
            stages.append([])
    return [stage for stage in stages if stage]


def without_hash(name: str) -> str:
    return re.sub(rf"{HASH_MARK}[0-9a-f]{{8}}$", "", name)


def with_hash(name: str, sha256: str) -> str:
    """The hash makes a changed definition another backbone: in ids, in caches and in tables."""
    return f"{name}{HASH_MARK}{sha256[:8]}"
