"""Domains that dabench makes itself."""

from itertools import islice
from random import Random

import numpy as np
import pytest
from scipy import ndimage

from dabench.datasets.suites import colored_mnist, rotated_mnist
from dabench.datasets.suites.digits import read_font_numbers
from dabench.datasets.synthetic.numbers import draw_number
from support import published_files as files
from support.tiny_published import all_pixels, prepared


def with_mnist(tmp_path, train):
    """Prepare a small MNIST, and return each image with its digit."""
    files.write_mnist(tmp_path / "mnist", train)
    mnist = prepared("digits/mnist", tmp_path, tmp_path / "mnist")
    return all_pixels(mnist)[..., 0], mnist.labels


def test_rotated_mnist_turns_every_digit_once_and_anticlockwise(tmp_path):
    images, digits = with_mnist(tmp_path, train=20)
    middle, used = np.s_[:, 8:20, 8:20], []
    for angle in rotated_mnist.ANGLES:
        store = prepared(f"rotated_mnist/{angle}", tmp_path)
        expected = ndimage.rotate(images.astype(float), angle, (1, 2), reshape=False, order=1)
        for image, label in zip(all_pixels(store)[..., 0][middle], store.labels, strict=True):
            [row] = np.flatnonzero(np.abs(expected[middle] - image).max((1, 2)) <= 1)
            assert label == digits[row]
            used.append(row)
        assert store.manifest.origin == "modified"
    assert sorted(used) == list(range(30))


def test_colored_mnist_has_noisy_labels_and_colours_that_mislead_in_one_domain(tmp_path):
    images, digits = with_mnist(tmp_path, train=2990)
    unused = {image.tobytes(): digit for image, digit in zip(images, digits, strict=True)}
    for domain, agreement in {"plus90": 0.9, "plus80": 0.8, "minus90": 0.1}.items():
        store = prepared(f"colored_mnist/{domain}", tmp_path)
        pixels = all_pixels(store)
        lit = pixels.any((1, 2))
        low = [unused.pop(image.tobytes()) < 5 for image in pixels.max(3)]
        names = np.array(colored_mnist.SUITE.classes)[store.labels]
        assert np.mean((names == "zero_to_four") == low) == pytest.approx(0.75, abs=0.04)
        assert np.mean(lit[:, 1] == store.labels) == pytest.approx(agreement, abs=0.04)
        assert (lit[:, 0] != lit[:, 1]).all()
        assert not lit[:, 2].any()
    assert not unused


def test_font_numbers_repeat_exactly_and_are_balanced():
    first, second = (list(islice(read_font_numbers(None), 100)) for _ in range(2))
    assert all((a.pixels == b.pixels).all() for a, b in zip(first, second, strict=True))
    assert len({example.pixels.tobytes() for example in first}) == 100
    assert np.bincount([example.label for example in first]).tolist() == [10] * 10


def test_a_font_numbers_label_is_the_digit_in_its_middle():
    def ink(example):
        middle = example.mean(2)[6:26, 11:21].ravel()
        middle = abs(middle - example[0].mean())
        return (middle - middle.mean()) / middle.std()

    random = Random(1)
    means = [np.mean([ink(draw_number(d, random)) for _ in range(40)], 0) for d in range(10)]
    examples = islice(read_font_numbers(None), 200)
    nearest = [np.linalg.norm(means - ink(e.pixels), axis=1).argmin() == e.label for e in examples]
    assert np.mean(nearest) > 0.4  # chance is 0.1
