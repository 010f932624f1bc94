import threading

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from dabench.datasets.pictures import images
from dabench.datasets.pictures.images import UnreadableImage, read_pixels
from dabench.datasets.pictures.pixel_budget import PixelBudget

QUARTERS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [102, 102, 102]]], np.uint8)
COLOUR = QUARTERS.repeat(16, axis=0).repeat(24, axis=1)
GREY = np.array([[0, 51], [153, 255]], np.uint8).repeat(16, axis=0).repeat(24, axis=1)


def assert_shows(pixels, expected, tolerance=0):
    """Compares the middle of each quarter, where lossy formats are true."""
    expected = np.atleast_3d(expected)
    assert pixels.shape == (*expected.shape[:2], 3)
    middles = tuple(slice(side // 4, None, side // 2) for side in pixels.shape[:2])
    assert np.abs(pixels[middles].astype(int) - expected[middles]).max() <= tolerance


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *(("RGB", suffix) for suffix in (".png", ".JPG", ".bmp", ".tif", ".webp", ".ppm", ".gif")),
        *(("RGBA", ".png"), ("P", ".png"), ("CMYK", ".jpg"), ("CMYK", ".tif"), ("LAB", ".tif")),
    ],
)
def test_a_colour_image_looks_the_same_in_every_mode_and_format(mode, suffix, tmp_path):
    Image.fromarray(COLOUR).convert(mode).save(file := tmp_path / f"a{suffix}")
    assert_shows(read_pixels(file), COLOUR, tolerance=24 if mode == "LAB" else 4)  # Lab is coarse


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        (GREY, ".png"),
        *((GREY.astype(np.uint16) * 257, suffix) for suffix in (".png", ".tif", ".pgm")),
        (GREY.astype(np.int32) * 257, ".tif"),
        (GREY.astype(np.float32), ".tif"),
        (GREY.astype(np.float32) / 255, ".tif"),
        (GREY.astype(np.float32) / 127.5 - 1, ".tif"),
    ],
    ids=lambda value: value if isinstance(value, str) else f"{value.dtype}{value.min():.0f}",
)
def test_a_grey_image_looks_the_same_at_every_depth(values, suffix, tmp_path):
    Image.fromarray(values).save(file := tmp_path / f"a{suffix}")
    assert_shows(read_pixels(file), GREY)
    assert (read_pixels(file, channels=1)[..., 0] == GREY).all()


def test_a_one_bit_image_is_black_and_white(tmp_path):
    Image.fromarray(GREY > 100).save(tmp_path / "a.png")
    assert_shows(read_pixels(tmp_path / "a.png"), (GREY > 100) * 255)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_black_ink_on_a_transparent_ground_is_shown_on_white(mode, tmp_path):
    ink = Image.fromarray(np.dstack([np.zeros_like(COLOUR), GREY]))
    (ink.quantize() if mode == "P" else ink.convert(mode)).save(tmp_path / "a.png")
    assert_shows(read_pixels(tmp_path / "a.png"), 255 - GREY, tolerance=1)


def test_an_animation_shows_its_first_frame(tmp_path):
    first, second = Image.fromarray(COLOUR), Image.fromarray(255 - COLOUR)
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    assert_shows(read_pixels(tmp_path / "a.gif"), COLOUR)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_an_image_is_turned_as_its_exif_says(orientation, suffix, tmp_path):
    picture = Image.fromarray(COLOUR)
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    picture.save(file := tmp_path / f"a{suffix}", exif=picture.getexif())
    upright = ImageOps.exif_transpose(picture)
    assert_shows(read_pixels(file), np.asarray(upright), tolerance=4)
    assert_shows(read_pixels(file, 32), np.asarray(upright.resize((32, 32))), tolerance=4)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("exif", [b"not a directory", b"II*\0\x08\0\0\0\xff\xff\x12\x01", b"MM"])
def test_a_jpeg_with_broken_exif_loads(exif, tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.jpg", exif=b"Exif\0\0" + exif)
    assert_shows(read_pixels(tmp_path / "a.jpg"), COLOUR, tolerance=4)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
def test_an_image_of_any_shape_becomes_the_square(size, tmp_path):
    Image.new("RGB", size, (9, 99, 199)).save(tmp_path / "a.png")
    assert_shows(read_pixels(tmp_path / "a.png", 16), np.full((16, 16, 3), (9, 99, 199)))


@pytest.mark.parametrize("pillows_limit", [10**5, None])
def test_past_the_limit_a_jpeg_is_decoded_smaller_and_a_png_is_named(
    pillows_limit, tmp_path, monkeypatch
):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows_limit)
    monkeypatch.setattr(images, "BUDGET", PixelBudget(10**6))
    large = Image.fromarray(COLOUR).resize((1600, 1200), Image.Resampling.NEAREST)
    for name in ("a.jpg", "a.png"):
        large.save(tmp_path / name)
    assert_shows(read_pixels(tmp_path / "a.jpg", 32), np.asarray(large.resize((32, 32))), 4)
    with pytest.raises(UnreadableImage, match=r"a\.png: larger than 1 megapixels"):
        read_pixels(tmp_path / "a.png", 32)


def test_a_phones_heic_is_upright_and_a_damaged_one_is_named_by_its_format(tmp_path):
    picture = Image.fromarray(COLOUR)
    picture.getexif()[ExifTags.Base.Orientation] = 6
    picture.save(file := tmp_path / "a.HEIC", exif=picture.getexif().tobytes(), quality=95)
    assert_shows(read_pixels(file), np.rot90(COLOUR, -1), tolerance=6)
    file.write_bytes(file.read_bytes()[:40])
    with pytest.raises(UnreadableImage, match="damaged, or a kind of HEIC"):
        read_pixels(file)


def test_a_thread_waits_until_its_image_fits_the_budget():
    budget, entered = PixelBudget(10), threading.Event()

    def decode():
        with budget.holding(6):
            entered.set()

    with budget.holding(6):
        threading.Thread(target=decode).start()
        assert not entered.wait(0.05)
    assert entered.wait(10)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".gif", ".bmp", ".tif", ".webp", ".ppm"])
def test_a_cut_file_is_named_or_whole_and_never_padded(suffix, tmp_path):
    Image.fromarray(COLOUR).save(file := tmp_path / f"a{suffix}")
    content, whole = file.read_bytes(), read_pixels(file)
    for length in np.linspace(0, len(content) - 1, 25, dtype=int):
        file.write_bytes(content[:length])
        try:
            assert (read_pixels(file) == whole).all()
        except UnreadableImage as error:
            assert str(file) in str(error)
