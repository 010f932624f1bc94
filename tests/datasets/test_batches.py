from dataclasses import replace

import numpy as np
import pytest
import torch

from dabench.datasets.loading.batches import Batches, Images, View, common_channels
from dabench.datasets.loading.splits import Part
from dabench.datasets.suite import Example
from support.stores import make_store, numbered

VIEW = View(8, 3, torch.device("cpu"))


def images_of(store, view=VIEW):
    return Images(Part(store, np.arange(len(store))), view)


def numbers(batch):
    return (batch[:, 0, 0, 0] * 255).round().int().tolist()


@pytest.mark.parametrize("count", [1, 5, 32, 33])
def test_batches_are_full_and_each_epoch_holds_every_image_once(count, tmp_path):
    feed = Batches(images_of(make_store(tmp_path, numbered(count))), 32, "none", seed=0)
    drawn = [numbers(feed.images(feed.positions(step), step)) for step in range(count)]
    assert {len(batch) for batch in drawn} == {32}
    epochs = np.reshape(drawn, (32, count))
    assert (np.sort(epochs) == np.arange(count)).all()
    assert count == 1 or len(np.unique(epochs, axis=0)) > 16


def test_33_images_at_batch_32_are_each_evaluated_once_in_row_order(tmp_path):
    store = make_store(tmp_path, numbered(33))
    seen = [numbers(batch) for batch in images_of(store).in_order(32)]
    assert list(map(len, seen)) == [32, 1]
    assert seen[0] + seen[1] == store.names.astype(int).tolist()


@pytest.fixture
def noise(tmp_path):
    pixels = np.random.RandomState(0).randint(256, size=(10, 8, 8, 3), dtype=np.uint8)
    return make_store(tmp_path, [Example(image, 0) for image in pixels])


def batch(store, seed, steps):
    feed = Batches(images_of(store), 4, "domainbed", seed)
    return [feed.images(feed.positions(step), step) for step in steps][-1]


def test_a_batch_depends_only_on_the_seed_and_the_step(noise):
    assert torch.equal(batch(noise, 0, range(8)), batch(noise, 0, [7]))
    assert not torch.equal(batch(noise, 0, [7]), batch(noise, 1, [7]))


def test_batches_leave_the_global_random_stream_alone(noise):
    state = torch.get_rng_state()
    batch(noise, 0, range(3))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("stored", "channels", "expected"),
    [([51], 3, [51, 51, 51]), ([200, 100, 0], 1, [118.5]), ([1, 2, 3, 4], 3, [1, 2, 3])],
)
def test_images_reach_the_network_at_its_size_and_channels(stored, channels, expected, tmp_path):
    store = make_store(tmp_path, [Example(np.full((5, 7, len(stored)), stored, np.uint8), 0)])
    [seen] = images_of(store, replace(VIEW, channels=channels)).in_order(4)
    assert seen.shape == (1, channels, 8, 8)
    assert (seen[0, :, 3, 3] * 255).tolist() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("each", "common"), [((1, 1), 1), ((1, 3), 3), ((4, 3), 3), ((4, 4), 4)])
def test_a_task_has_colour_if_any_domain_has_and_depth_if_all_have(each, common, noise):
    assert common_channels(replace(noise.manifest, shape=[8, 8, c]) for c in each) == common
