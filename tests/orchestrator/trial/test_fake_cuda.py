"""Every method, augmentation and kind of backbone on a fake GPU. See docs/maintaining.md."""

from pathlib import Path
from typing import get_args, get_type_hints
from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F

from dabench.datasets.loading.augment import AUGMENTATIONS
from dabench.datasets.loading.batches import Batches, Images, View
from dabench.datasets.loading.splits import Part
from dabench.fields import from_stored
from dabench.methods import Settings, list_methods
from dabench.methods.baselines.source_only import SourceOnly
from dabench.methods.compatibility import refusal
from dabench.methods.networks.backbones import BACKBONES
from dabench.methods.networks.encoder import Encoder
from dabench.methods.plugins.source import read_plugin
from dabench.methods.registry import methods_of, settings_class
from dabench.orchestrator.checks.generated import GeneratedTask
from dabench.orchestrator.trial import label_free
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training, train
from support.fake_cuda import (
    CUDA,
    NotDeterministic,
    RefuseNondeterminism,
    WrongDevice,
    fake_cuda,
)

GPU = Hardware("cuda")
EXAMPLES = Path(__file__).parents[3] / "examples"
# These may wait for the GPU, because they run once per stage or per pass over many images.
MAY_WAIT = {"_run_hook", "validation_loss", "_measure_statistics", "_checksums"}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    return GeneratedTask.write(folder, channels=3, train=12, test=4, sources=2, poses=True)


def train_on_fake_gpu(task, method, plugins=(), **keys):
    """A whole deterministic trial. It fails at the line where a step would wait for the GPU."""
    spec = task.spec(method, plugins, deterministic=True, **keys)
    # Label-free scores are slow here. They read stored outputs, which must be on the CPU.
    no_scores = patch.object(label_free, "scores", return_value={})
    with no_scores, fake_cuda() as waits, GPU.configured(deterministic=True):
        training = Training(spec, task.data_dir, GPU, plugins=plugins)
        assert all(weight.is_cuda for weight in training.method.parameters())
        while not training.finished:
            waits.clear()
            training.take_step()
            assert_never_waited(waits)
            training.conclude_step()
        outputs = training.outputs()
        training.target_moved_statistics()
    assert all(tensor.is_cpu for file in outputs.values() for tensor in file.values())
    return training


def assert_never_waited(waits):
    for stack in waits:
        if not MAY_WAIT & {frame.name for frame in stack}:
            lines = (frame for frame in reversed(stack) if Path(frame[0]).stem != "fake_cuda")
            line = next(frame for frame in lines if "site-packages" not in frame.filename)
            pytest.fail(f"A step waits for the GPU at {line.filename}:{line.lineno}: {line.line}")


@pytest.mark.parametrize("method", list_methods())
def test_a_method_keeps_to_the_gpu_and_no_step_waits(task, method):
    assert train_on_fake_gpu(task, method).history


def test_so_does_the_example(task):
    [method] = methods_of(plugin := read_plugin(EXAMPLES / "my_method.py"))
    assert train_on_fake_gpu(task, method, [plugin]).history


def test_so_does_an_average_with_batch_norm_and_its_own_updates(task):
    assert train_on_fake_gpu(task, "sam", weight_average="sma", bottleneck=8).history


def other_forms():
    """Each value of each switch that a method has of its own, and each of its settings."""
    common = get_type_hints(Settings).keys() - {"setting"}
    for name, method in list_methods().items():
        defaults = settings_class(method)()
        for key, kind in get_type_hints(type(defaults)).items():
            values = (False, True) if kind is bool else get_args(kind)
            for value in values if key not in common else ():
                if isinstance(value, str | bool) and value != getattr(defaults, key):
                    yield name, key, value


@pytest.mark.slow
@pytest.mark.parametrize(("method", "key", "value"), list(other_forms()))
def test_so_does_each_other_form_of_a_method(task, method, key, value):
    keys = {key: value} | ({"target_labels": 4} if value == "semi" else {})
    kind, spec = list_methods()[method], task.spec(method, **keys)
    settings = from_stored(settings_class(kind), spec.hparams)
    if reason := refusal(kind, settings, 2, spec.loop.image_size, spec.loop.steps):
        pytest.skip(reason)
    assert train_on_fake_gpu(task, method, **keys).history


def test_the_fake_gpu_computes_what_the_cpu_does_with_a_second_derivative(task):
    keys = {"gradient_penalty": 1.0, "optimizer": "sgd", "lr": 0.05}
    on_cpu = train(task.spec("dann", **keys), task.data_dir)
    on_gpu = train_on_fake_gpu(task, "dann", **keys)
    torch.testing.assert_close(on_gpu.kept, on_cpu.kept, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("augment", AUGMENTATIONS)
def test_an_augmentation_keeps_to_the_gpu_and_never_waits(augment, channels, tmp_path):
    store = GeneratedTask.write(tmp_path, 72, channels, 4, 0, sources=0).stores["target"]

    def draw(device, waits):
        images = Images(Part(store, torch.arange(4).numpy()), View(32, channels, device))
        waits.clear()
        return Batches(images, 4, augment, seed=0).images(torch.arange(4), step=0)

    with fake_cuda() as waits:
        drawn = draw(CUDA, waits)
        assert_never_waited(waits)
        assert drawn.is_cuda
        drawn = drawn.cpu()
    # The CPU rounds a crop to bytes.
    torch.testing.assert_close(drawn, draw(torch.device("cpu"), []), atol=4 / 255, rtol=0)


@pytest.mark.parametrize(
    ("backbone", "size"),
    [("resnet18", 32), ("timm:test_vit", 160), pytest.param("alexnet", 63, marks=pytest.mark.slow)],
)
def test_a_backbone_for_photographs_keeps_to_the_gpu(task, backbone, size):
    keys = {"backbone": backbone, "image_size": size, "batch_size": 2, "optimizer": "sgd"}
    assert train_on_fake_gpu(task, "source_only", steps=1, **keys).history


@pytest.mark.parametrize(
    ("backbone", "size"), [*((name, 224) for name in BACKBONES), ("alexnet", 63), ("vgg16", 96)]
)
def test_a_backbones_gradient_has_deterministic_kernels(backbone, size):
    with GPU.configured(deterministic=True), torch.device("meta"):
        encoder = Encoder(backbone, 3, size)
        with RefuseNondeterminism():
            encoder(torch.zeros(2, 3, size, size)).sum().backward()
    assert all(weight.grad is not None for weight in encoder.parameters())


def pooled(loss):
    return F.adaptive_avg_pool2d(loss.expand(1, 1, 3, 3), 2).mean()


def with_a_cpu_gradient(loss):
    loss.register_hook(lambda gradient: (gradient * torch.ones(1)).sum())
    return loss


WAITS = pytest.fail.Exception, r"waits for the GPU at .*test_fake_cuda.py"
MISTAKES = {
    "a CPU tensor": (lambda loss: (loss * torch.ones(2)).sum(), WrongDevice, "aten.mul"),
    "a CPU tensor in the backward pass": (with_a_cpu_gradient, WrongDevice, "aten.mul"),
    "item": (lambda loss: loss * loss.item(), *WAITS),
    "if": (lambda loss: loss if loss > 0 else -loss, *WAITS),
    "tolist": (lambda loss: loss * loss[None].tolist()[0], *WAITS),
    "a mask": (lambda loss: loss[None][loss[None] > 0].sum(), *WAITS),
    "a blocking copy": (lambda loss: loss * torch.tensor(2.0, device=loss.device), *WAITS),
    "an adaptive pool": (pooled, NotDeterministic, "adaptive_avg_pool2d_backward"),
}


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_planted_mistake_is_caught(task, mistake, error, message, monkeypatch):
    def losses(self, batch):
        return {"class": mistake(self.source_losses(batch)["class"])}

    monkeypatch.setattr(SourceOnly, "losses", losses)
    with pytest.raises(error, match=message):
        train_on_fake_gpu(task, "source_only", steps=1)
