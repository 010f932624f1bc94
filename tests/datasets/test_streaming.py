import gc
import threading

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from dabench.datasets.loading import batches, streaming
from dabench.datasets.loading.batches import Batches, Images, View
from dabench.datasets.loading.splits import Part
from dabench.datasets.loading.streaming import decode_on
from dabench.datasets.suite import Example
from support.stores import make_store

COUNT, SIDE = 10, 72
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def photo():
    return Image.fromarray(load_sample_images().images[0]).reduce(2)


@pytest.fixture(params=["raw", "jpeg"])
def store(request, photo, tmp_path):
    return store_of(photo, tmp_path, request.param)


def store_of(photo, folder, encoding):
    patches = (photo.crop((20 * i, 80, 20 * i + SIDE, 80 + SIDE)) for i in range(COUNT))
    return make_store(folder, [Example(np.asarray(p), 0) for p in patches], encoding=encoding)


@pytest.fixture
def load(monkeypatch):
    def load(store, streams):
        monkeypatch.setattr(batches, "RESIDENT_BYTES", COUNT * SIDE * SIDE * 3 - streams)
        images = Images(Part(store, np.arange(COUNT)), View(64, 3, CPU))
        assert images.streams == streams
        return images

    return load


def draw(images, steps, augment="domainbed"):
    feed = Batches(images, 4, augment, seed=0)
    return torch.cat([feed.images(feed.positions(step), step) for step in steps])


def watch_reads(store, monkeypatch):
    """The rows of each read, and a semaphore that counts them."""
    reads, counted, read = [], threading.Semaphore(0), store.pixels

    def watched(rows):
        assert threading.current_thread() is not threading.main_thread()
        reads.append(rows.tolist())
        counted.release()
        return read(rows)

    monkeypatch.setattr(store, "pixels", watched)
    return reads, counted


def test_streaming_gives_the_resident_batches_in_any_order_of_steps(store, load):
    streamed, resident = load(store, streams=True), load(store, streams=False)
    steps = [0, 1, 2, 3, 9, 9, 4, 5]
    assert torch.equal(draw(streamed, steps), draw(resident, steps))
    assert torch.equal(*(torch.cat(list(images.in_order(4))) for images in (streamed, resident)))


def test_the_next_batch_is_read_before_it_is_asked_for_and_only_once(store, load, monkeypatch):
    reads, counted = watch_reads(store, monkeypatch)
    feed = Batches(load(store, streams=True), 4, "none", seed=0)
    for step in range(4):
        feed.images(feed.positions(step), step)
    assert all(counted.acquire(timeout=30) for _ in range(5))
    assert reads == [feed.positions(step).tolist() for step in range(5)]


def test_evaluation_reads_one_batch_ahead_and_each_image_once(store, load, monkeypatch):
    reads, counted = watch_reads(store, monkeypatch)
    in_order = load(store, streams=True).in_order(4)
    next(in_order)
    assert all(counted.acquire(timeout=30) for _ in range(2))
    assert len(list(in_order)) == 2
    assert reads == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_a_failed_read_is_raised_in_the_step_that_needs_it(store, load, monkeypatch):
    def fail(rows):
        raise OSError("the disk is gone")

    monkeypatch.setattr(store, "pixels", fail)
    with pytest.raises(OSError, match="the disk is gone"):
        draw(load(store, streams=True), [0])


def test_the_reading_thread_ends_with_its_trial(store, load):
    before = set(threading.enumerate())
    images = load(store, streams=True)
    draw(images, [0])
    [thread] = set(threading.enumerate()) - before
    del images
    gc.collect()
    thread.join(timeout=30)
    assert not thread.is_alive()


@pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_decoding_on_a_device_agrees_with_pillow(mode, photo, tmp_path):
    store, rows = store_of(photo.convert(mode), tmp_path, "jpeg"), np.array([7, 0, 7, 3])
    decoded = decode_on(CPU, store, rows).numpy()
    assert decoded.shape == store.pixels(rows).shape
    assert np.abs(decoded.astype(int) - store.pixels(rows)).mean() < 1


def test_if_the_gpus_decoder_fails_the_cpu_decodes_from_then_on(
    photo, tmp_path, monkeypatch, capsys
):
    def fail(*_):
        raise RuntimeError("nvjpegDecodeBatched failed: 6")

    monkeypatch.setattr(streaming, "decode_on", fail)
    store, rows = store_of(photo, tmp_path, "jpeg"), np.arange(3)
    stream = streaming.Stream(store, CPU)
    for _ in range(2):
        assert (stream._on_device(rows).numpy() == store.pixels(rows)).all()
    assert capsys.readouterr().err.count("nvjpeg") == 1
