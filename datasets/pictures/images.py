"""From an image file to the picture that a viewer shows."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, JpegImagePlugin
from pillow_heif import register_heif_opener

from dabench.datasets.files.folders import files_under, some_of
from dabench.datasets.pictures.bands import Bands, orientation_of, read_bands
from dabench.datasets.pictures.pixel_budget import PixelBudget
from dabench.datasets.pictures.scales import Scale, eight_bit
from dabench.errors import InputError

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".tga"),
)
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DRAFT_SIDE = 512  # a JPEG that will be resized is decoded smaller, down to about this
BUDGET = PixelBudget(64 * 10**6)
LEAST_CONTRAST = 16  # of 255 levels; an image with less looks blank

register_heif_opener()

# Pillow's warnings are not needed: BUDGET limits an image's size, and broken EXIF harms no pixel.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")


class UnreadableImage(InputError):
    """Names the file and the cause."""


def list_images(folder: Path) -> Iterator[Path]:
    """The image files at any depth, in a fixed order."""
    return files_under(folder, SUFFIXES)


def open_image(
    file: Path | IO[bytes], size: int | None = None, scales: Sequence[Scale] = ()
) -> Image.Image:
    """The picture in 8-bit RGB: upright, on white where it is transparent, square if asked.

    `scales` are a domain's. An image of a kind that they lack is read as a viewer would read it.
    """
    if scales and isinstance(file, Path):
        with open_bands(file) as bands:
            for kind, black, white in scales:
                if bands and bands.kind == kind:
                    return _finished(_scaled(bands, black, white), size, bands.orientation)
    with open_picture(file) as image:
        if size:
            image.draft(None, (max(2 * size, DRAFT_SIDE),) * 2)
        with BUDGET.holding(image.width * image.height):
            image.load()
            return _finished(image, size, orientation_of(image))


def read_pixels(
    file: Path | IO[bytes], size: int | None = None, channels: int = 3, scales: Sequence[Scale] = ()
) -> np.ndarray:
    """The picture as uint8, height × width × channels (1 or 3), resized to a square if asked."""
    image = open_image(file, size, scales)
    return np.atleast_3d(np.asarray(image.convert("L") if channels == 1 else image))


@contextmanager
def open_picture(file: Path | IO[bytes]) -> Iterator[Image.Image]:
    """The file as Pillow opens it. Its pixels are not yet decoded."""
    with _naming_faults(file):
        try:
            image: Image.Image = Image.open(file)
        except Image.DecompressionBombError as error:
            try:  # a JPEG of any size can be decoded smaller
                image = JpegImagePlugin.JpegImageFile(file)
            except SyntaxError:
                raise BUDGET.exceeded() from error
        with image:
            yield image


@contextmanager
def open_bands(path: Path) -> Iterator[Bands | None]:
    """The file's values, or None if it is a plain picture."""
    with ExitStack() as held, _naming_faults(path):
        yield read_bands(path, lambda pixels: held.enter_context(BUDGET.holding(pixels)))


def blank_warning(names: Sequence[object]) -> str:
    return (
        f"Some images ({len(names):,}) come out blank, with under {LEAST_CONTRAST} of 255 levels "
        f"between their darkest and brightest value: {some_of(names, 3)}. If they show something, "
        "save them as 8-bit pictures with full contrast and no transparency."
    )


def resize_pixels(pixels: np.ndarray, size: int) -> np.ndarray:
    """Resizes each channel alone, because Pillow would treat a depth channel as transparency."""
    if pixels.shape[:2] == (size, size):
        return pixels
    planes = (Image.fromarray(pixels[..., channel]) for channel in range(pixels.shape[2]))
    resized = (plane.resize((size, size), Image.Resampling.BILINEAR) for plane in planes)
    return np.dstack(list(map(np.asarray, resized)))


@contextmanager
def _naming_faults(file: Path | IO[bytes]) -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError as error:
        suffix = file.suffix[1:].upper() if isinstance(file, Path) else ""
        cause = f"empty, damaged, or a kind of {suffix or 'file'} that is not read"
        raise UnreadableImage(f"{file}: {cause}") from error
    except Exception as error:  # each decoder fails on damaged bytes in its own ways
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UnreadableImage(f"{file}: {cause}") from error


def _scaled(bands: Bands, black: float, white: float) -> Image.Image:
    levels = eight_bit(bands.values, black, white)
    image = Image.fromarray(levels if levels.shape[2] == 3 else levels[..., 0])
    if bands.opacity is not None:
        image.putalpha(Image.fromarray(bands.opacity))
    return image


def _finished(image: Image.Image, size: int | None, orientation: int | None) -> Image.Image:
    picture = _rgb(image)
    if size:
        picture = picture.resize((size, size), Image.Resampling.BILINEAR)
    return picture.transpose(UPRIGHT[orientation]) if orientation in UPRIGHT else picture


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":  # 16-bit or float values, which Pillow would clip at 255
        values = np.nan_to_num(np.asarray(image))
        image = Image.fromarray(eight_bit(values, *_own_range(values)))
    if image.has_transparency_data:
        overlay, image = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        image.paste(overlay, mask=overlay)
        return image
    return image.convert("RGB")


def _own_range(values: np.ndarray) -> tuple[float, float]:
    """For an image without a domain's scale: 16 bits, or the first usual range of floats."""
    if values.dtype.kind != "f":
        return 0, 65535
    least, most = float(values.min()), float(values.max())
    usual = ((0, 1), (-1, 1), (0, 255), (0, 65535), (least, max(most, least + 1)))
    return next((a, b) for a, b in usual if a <= least and most <= b)
