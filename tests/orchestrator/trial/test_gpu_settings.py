"""What a trial asks of a GPU: its switches and its memory. None of this needs one."""

import weakref

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from dabench.datasets.loading.batches import View
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.encoder import Encoder
from dabench.orchestrator.trial.evaluator import evaluation_batch_size
from dabench.orchestrator.trial.hardware import Hardware

GPU = Hardware("cuda")


class PeakMemory(TorchDispatchMode):
    """The most bytes that the results of operations held at one time."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = weakref.WeakSet(), 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        for tensor in result if isinstance(result, tuple) else [result]:
            self.live.add(tensor.untyped_storage())
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self.live))
        return result


@pytest.mark.parametrize(
    ("backbone", "size"),
    [("lenet", 28), ("dann_svhn", 32), ("dann_gtsrb", 40), ("dsn_pose", 64), ("resnet8", 28)],
)
def test_evaluating_a_small_network_takes_under_a_gibibyte(backbone, size):
    count = evaluation_batch_size(View(size, 3, torch.device("cuda")), 128)
    with torch.device("meta"), torch.no_grad():
        encoder = Encoder(backbone, 3, size).eval()
        with PeakMemory() as memory:
            encoder(torch.zeros(count, 3, size, size))
    assert 2**25 < memory.peak < 2**30


@pytest.mark.parametrize(
    ("device", "size", "training", "expected"),
    [
        ("cpu", 28, 64, 167),
        ("cpu", 28, 512, 167),
        ("cpu", 224, 32, 8),
        ("cuda", 40, 64, 655),
        ("cuda", 224, 32, 128),
        ("cuda", 896, 4, 8),
        ("cuda", 896, 16, 16),
    ],
)
def test_evaluation_batches_have_these_sizes(device, size, training, expected):
    assert evaluation_batch_size(View(size, 3, torch.device(device)), training) == expected


def test_a_gpu_trial_sets_its_switches_whatever_ran_before():
    torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = False, True
    with GPU.configured(deterministic=True):
        assert torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32
        assert torch.are_deterministic_algorithms_enabled() and not torch.backends.cudnn.benchmark
        assert not torch.utils.deterministic.fill_uninitialized_memory
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("shape", [(6, 6), (1, 1), (3, 3), (10, 13)])
def test_the_deterministic_pool_has_the_usual_values_and_gradients(shape):
    with torch.device("meta"):
        pool = find_backbone("alexnet").build(3, 227).avgpool
    maps = torch.linspace(0, 99, 6 * shape[0] * shape[1]).sin().view(2, 3, *shape).requires_grad_()
    expected = nn.AdaptiveAvgPool2d(6)(maps)
    assert torch.equal(pool(maps), expected)
    with GPU.configured(deterministic=True):
        found = pool(maps)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(pooled.square().sum(), maps) for pooled in (found, expected))
    torch.testing.assert_close(*gradients)
