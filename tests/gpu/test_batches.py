"""Batches on a GPU: resident, streamed, and decoded there from JPEG."""

import numpy as np
import pytest
import torch

from dabench.datasets.loading import batches
from dabench.datasets.loading.augment import AUGMENTATIONS
from dabench.datasets.loading.batches import Batches, Images, View
from dabench.datasets.loading.splits import Part
from dabench.datasets.loading.streaming import decode_on
from dabench.orchestrator.checks.generated import GeneratedTask

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning"),
]
COUNT, SIDE = 40, 72


def make_store(folder, encoding, channels=3):
    task = GeneratedTask.write(folder, SIDE, channels, COUNT, 0, sources=0, encoding=encoding)
    return task.stores["target"]


def feed(store, device, augment):
    images = Images(Part(store, np.arange(COUNT)), View(64, 3, torch.device(device)))
    return Batches(images, 8, augment, seed=0)


def draw(feed, step):
    return feed.images(feed.positions(step), step)


@pytest.mark.parametrize("channels", [1, 3])
def test_decoding_on_the_gpu_agrees_with_pillow(gpu, channels, tmp_path):
    store, rows = make_store(tmp_path, "jpeg", channels), np.array([7, 0, 7, 3])
    decoded = decode_on(torch.device(gpu.device), store, rows).cpu().numpy()
    assert decoded.shape == store.pixels(rows).shape
    assert np.abs(decoded.astype(int) - store.pixels(rows)).mean() < 1


@pytest.mark.parametrize(("encoding", "streams"), [("raw", False), ("raw", True), ("jpeg", True)])
@pytest.mark.parametrize("augment", AUGMENTATIONS)
def test_a_gpu_gives_the_cpus_batches_and_the_step_never_waits(
    gpu, never_waiting, augment, encoding, streams, tmp_path, monkeypatch
):
    if streams:
        monkeypatch.setattr(batches, "RESIDENT_BYTES", 0)
    store = make_store(tmp_path, encoding)
    on_gpu, on_cpu = (feed(store, device, augment) for device in (gpu.device, "cpu"))
    with never_waiting():
        drawn = torch.cat([draw(on_gpu, step) for step in range(6)])
    levels = 255 * (drawn.cpu() - torch.cat([draw(on_cpu, step) for step in range(6)])).abs()
    # The CPU rounds a crop to bytes, and JPEG decoders round differently.
    assert levels.mean() < 1.5
    assert levels.max() < 12


@pytest.mark.parametrize("deterministic", [False, True])
def test_decoded_batches_repeat_while_the_gpu_is_busy(gpu, deterministic, tmp_path, monkeypatch):
    """torchvision decodes on a CUDA stream of its own, so a missing wait shows only under load."""
    monkeypatch.setattr(batches, "RESIDENT_BYTES", 0)
    store, steps = make_store(tmp_path, "jpeg"), range(100)
    load = torch.zeros(2 * [4096 if gpu.device == "cuda" else 8], device=gpu.device)
    with gpu.configured(deterministic):
        alone = feed(store, gpu.device, "none")
        expected = [draw(alone, step).cpu() for step in steps]
        domains, drawn = [feed(store, gpu.device, "none") for _ in range(3)], []
        for step in steps:
            load = load @ load
            drawn.append([draw(domain, step) for domain in domains])
    for wanted, found in zip(expected, drawn, strict=True):
        assert all(torch.equal(batch.cpu(), wanted) for batch in found)
