import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.bare_methods import agree, noise
from support.tiny_folders import write_image

CONTENT, STYLE = noise(2, 3, 6, 7), 3 * noise(2, 3, 6, 7, seed=1) + 1


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "style_exchange.py"))


def test_the_exchange_has_the_styles_amplitudes_and_the_contents_phases(example):
    mixed = example["exchange_amplitudes"](CONTENT, STYLE)
    mixed, content, style = (np.fft.fft2(maps.numpy()) for maps in (mixed, CONTENT, STYLE))
    assert np.allclose(abs(mixed), abs(style))
    assert np.allclose(mixed / abs(mixed), content / abs(content))


def test_adain_gives_each_map_the_styles_mean_and_deviation(example):
    mixed = example["exchange_statistics"](CONTENT, STYLE)
    assert agree(mixed.mean((2, 3)), STYLE.mean((2, 3)))
    assert agree(mixed.std((2, 3)), STYLE.std((2, 3)), 1e-4)


def test_the_example_draws_a_row_for_each_pair(example, tmp_path):
    style, *_ = [write_image(tmp_path / "images" / f"{i}.jpg") for i in range(3)]
    tiny = ["--size", "16", "--steps", "2", "--pairs", "2", "--random-encoder"]
    output = tmp_path / "styles.png"
    example["main"]([str(style.parent), "--style", str(style), "-o", str(output), *tiny])
    with Image.open(output) as picture:
        assert picture.size == (1000, 430)
