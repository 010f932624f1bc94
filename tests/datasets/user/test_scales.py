"""Images with more bits or bands than a plain picture."""

import json
import random

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from dabench.datasets.pictures.images import UnreadableImage, read_pixels
from dabench.datasets.pictures.scales import Scale
from dabench.datasets.store.manifest import DamagedData
from dabench.datasets.store.store import Store
from support.odd_images import (
    PICTURES,
    RANGES,
    SIDE,
    draw_values,
    picture,
    write_picture,
    write_values,
)
from support.own_images import write_folders


@pytest.fixture
def field(root):
    """The folder of a target, beside a source of plain pictures."""
    write_folders(root, domains=["studio"], each=1)
    (root / "field").mkdir()
    return root / "field"


def stored(added, name):
    store = added.stores["field"]
    return store.pixels(np.flatnonzero(store.names == f"field/{name}"))[0]


def assert_shows_the_picture(pixels, expected):
    """But for the corner that may be clear."""
    pixels, expected = pixels[3:].ravel(), expected[3:].ravel()
    assert np.ptp(pixels) >= 80 and np.corrcoef(pixels, expected)[0, 1] > 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("values", RANGES, ids=str)
def test_a_picture_keeps_its_contrast_in_any_depth_range_and_layout(values, seed, field, add):
    options = draw_values(random.Random(f"{values}{seed}"), *values)
    bright = write_values(field / "bright", picture(), **options)
    dim = write_values(field / "dim", picture() / 2, **options)
    added = add(field.parent)
    assert_shows_the_picture(stored(added, bright.name), picture()[..., : options["bands"]])
    contrasts = [np.ptp(stored(added, file.name)) for file in (bright, dim)]
    assert contrasts[1] / contrasts[0] == pytest.approx(0.5, abs=0.03)  # one scale for both
    assert any("further bands" in line for line in added.warnings) == (options["bands"] > 3)


@pytest.mark.parametrize(("mode", "suffix"), PICTURES)
def test_a_plain_picture_is_stored_as_it_is_and_has_no_scale(mode, suffix, field, add):
    file = write_picture(field / "a", picture(), mode, suffix)
    added = add(field.parent)
    manifest, pixels = added.stores["field"].manifest, stored(added, file.name)
    assert (manifest.scales, manifest.format, added.warnings) == ([], 2, [])
    shown = np.atleast_3d(Image.open(file).convert("L" if mode == "LA" else "RGB"))
    assert (pixels[3:] == shown[3:]).all() and (pixels[0, 0] == 255).all() == ("A" in mode)
    assert_shows_the_picture(pixels, picture() @ [0.3, 0.59, 0.11] if mode == "LA" else picture())


@pytest.mark.parametrize(
    ("values", "odd", "scale"),
    [
        (("float32", 0, 1), 1.02, ["floats", 0, 1]),
        (("float32", 0, 1), np.nan, ["floats", 0, 1]),
        (("float32", 0, 1), -np.inf, ["floats", 0, 1]),
        (("float32", 0, 0.8), -3.4e38, ["floats", 0, 1]),
        (("int16", 0, 3000), -9999, ["integers", 0, 4095]),
        (("uint16", 0, 1020), 65535, ["integers", 0, 1023]),
        (("uint16", 29000, 31000), 0, ["integers", 29000, 31000]),
    ],
)
def test_overshoot_and_marks_for_missing_data_do_not_move_the_scale(values, odd, scale, field, add):
    marked = tifffile.imread(write_values(field / "clean", picture(), *values))
    marked[: SIDE // 2] = odd
    tifffile.imwrite(field / "marked.tif", marked)
    added = add(field.parent)
    assert added.stores["field"].manifest.scales == [scale]
    assert (stored(added, "marked.tif")[-1] == stored(added, "clean.tif")[-1]).all()


@pytest.mark.parametrize(
    "options", [{"photometric": "rgb", "extrasamples": [2]}, {"bands": 13}, {"bands": 5}], ids=str
)
def test_further_bands_are_no_transparency_and_no_frames(options, field, add):
    write_values(field / "a", picture(), "uint8", 0, 255, **{"bands": 4} | options)
    assert (stored(add(field.parent), "a.tif") == (255 * picture()).astype(np.uint8)).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_deep_image_is_white_where_it_is_clear(name, field, add):
    values = np.dstack([1023 * picture(), np.full((SIDE, SIDE), 65535)]).astype(np.uint16)
    values[:3] = 0
    (imagecodecs if name == "a.png" else tifffile).imwrite(field / name, values)
    pixels = stored(add(field.parent), name)
    assert (pixels[:3] == 255).all() and np.abs(pixels[3:] - 255 * picture()[3:]).max() < 1


def test_a_deep_image_is_turned_as_its_tag_says(field, add):
    write_values(field / "a", picture(1), "uint16", 0, 1023, 3, extratags=[(274, "H", 1, 6)])
    assert_shows_the_picture(stored(add(field.parent), "a.tif"), picture())


def test_each_kind_of_image_in_a_domain_keeps_its_contrast(field, add):
    files = [write_picture(field / name, picture() / 2, "RGB", ".png") for name in "ab"]
    files += [write_values(field / v[0], picture(), *v) for v in (RANGES[1], RANGES[10])]
    added = add(field.parent)
    assert [np.ptp(stored(added, file.name)) for file in files] == [128, 128, 255, 255]
    assert [s[0] for s in added.stores["field"].manifest.scales] == ["plain", "floats", "integers"]


def test_an_image_that_comes_out_blank_is_named_whatever_the_cause(field, add):
    write_values(field / "fine", picture(), "float32", 0, 255)
    write_values(field / "other range", picture(), "float32", 0, 1)
    write_values(field / "mask", picture(), "uint8", 0, 3)
    white = np.dstack([np.full((SIDE, SIDE), 255), 255 * picture()[..., 0]]).astype(np.uint8)
    Image.fromarray(white).save(field / "white ink.png")
    [warning] = [line for line in add(field.parent).warnings if "blank" in line]
    assert all(name in warning for name in ("(3)", "other range", "mask", "white ink"))


def test_a_scale_is_part_of_the_fingerprint(field, add, tmp_path):
    def added_with(factor):
        values = factor * (255 * picture()).round().astype(np.uint16)
        tifffile.imwrite(field / "a.tif", values)
        return add(field.parent)

    narrow, wide = added_with(1), added_with(257)
    assert (stored(narrow, "a.tif") == stored(wide, "a.tif")).all()
    assert narrow.fingerprints["field"] != wide.fingerprints["field"]
    [file] = tmp_path.glob("data/mine/field-*/manifest.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"scales": [["integers", 0, 9]]}))
    with pytest.raises(DamagedData):
        Store.open(tmp_path / "data", wide.stores["field"].manifest)


@pytest.mark.filterwarnings("ignore:Truncated File Read")
@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"suffix": ".png"}], ids=str)
def test_a_cut_deep_file_is_named_or_whole_and_never_padded(options, tmp_path):
    file = write_values(tmp_path / "a", picture(), "uint16", 0, 1023, 3, **options)
    content, scales = file.read_bytes(), [Scale("integers", 0, 1023)]
    whole = read_pixels(file, scales=scales)
    for length in np.linspace(0, len(content) - 1, 25, dtype=int):
        file.write_bytes(content[:length])
        try:
            assert (read_pixels(file, scales=scales) == whole).all()
        except UnreadableImage as error:
            assert str(file) in str(error)
