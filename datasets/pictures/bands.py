"""The values in an image file that is no plain 8-bit picture: it has more bits, or more bands."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

PLAIN, BYTES, INTEGERS, FLOATS = "plain", "bytes", "integers", "floats"  # the kinds of image
JPEG_START, TIFF_STARTS = b"\xff\xd8", (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_BANDS = 16  # pages that are no wider than this are the rows of one image

logging.getLogger("tifffile").disabled = True  # it comments on odd tags, and raises on real faults


@dataclass(frozen=True)
class Bands:
    values: np.ndarray  # height × width × 1 or 3
    opacity: np.ndarray | None  # uint8, height × width
    orientation: int | None  # as in EXIF
    count: int  # of the file's bands, transparency aside

    @property
    def kind(self) -> str:
        if self.values.dtype.kind == "f":
            return FLOATS
        return BYTES if self.values.dtype == np.uint8 else INTEGERS


def read_bands(path: Path, reserve: Callable[[int], object]) -> Bands | None:
    """None for a plain picture. `reserve` is told the number of pixels before they are decoded."""
    with path.open("rb") as file:
        start = file.read(26)
    if start.startswith(JPEG_START):
        return None
    if start.startswith(TIFF_STARTS):
        return _from_tiff(path, reserve)
    try:
        image = Image.open(path)
    except Image.DecompressionBombError:  # it is named when it is decoded
        return None
    with image:
        is_deep_colour = image.format == "PNG" and start[24] == 16 and start[25] != 0
        if not (is_deep_colour or image.mode[0] in "IF"):
            return None
        reserve(image.width * image.height)
        image.load()  # of a colour PNG, Pillow keeps only each value's first byte
        values = imagecodecs.png_decode(path.read_bytes()) if is_deep_colour else np.asarray(image)
        values = np.atleast_3d(values)
        return _split(values, values.shape[2] in (2, 4), orientation_of(image))


def orientation_of(image: Image.Image) -> int | None:
    with suppress(Exception):  # broken EXIF fails in many ways, and harms no pixel
        return int(image.getexif()[ExifTags.Base.Orientation])
    return None


def _from_tiff(path: Path, reserve: Callable[[int], object]) -> Bands | None:
    try:
        tiff = tifffile.TiffFile(path)
    except tifffile.TiffFileError:  # Pillow forgives more, and names what it cannot read
        return None
    with tiff:
        page: Any = tiff.pages.first
        colours = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
        if page.photometric not in colours:  # such as a palette, or CMYK
            return None
        extra = page.samplesperpixel - colours[page.photometric]
        unspecified = tuple(page.extrasamples) == (EXTRASAMPLE.UNSPECIFIED,)
        is_small = page.dtype in (np.uint8, np.bool_)
        # This is how tifffile and scikit-image save an array of height × width × many bands.
        if tiff.is_shaped and page.ndim == 2 and page.imagewidth <= MOST_BANDS < len(tiff.pages):
            reserve(len(tiff.pages) * page.size // 3)
            return _split(tiff.asarray().reshape(-1, *page.shape), False, None)
        if is_small and (not extra or (page.samplesperpixel == 4 and unspecified)):
            return None
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise EOFError("the file is cut short")
        reserve(max(page.imagelength * page.imagewidth, page.size // 3))
        planes = page.asarray(squeeze=False)[:, 0]  # bands come first or last
        values = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        orientation = page.tags.valueof("Orientation")
    has_alpha = extra == 1 and not unspecified and _is_transparency(values[..., -1])
    if is_small and has_alpha:
        return None
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values[..., 0] = _full(values) - values[..., 0]
    return _split(values, has_alpha, orientation)


def _is_transparency(band: np.ndarray) -> bool:
    """Tags cannot be trusted: writers call infrared alpha, or say nothing of a real alpha band.

    But a picture is clear or opaque almost everywhere, and a measured band is neither.
    """
    clear, opaque = np.mean(band == 0), np.mean(band == _full(band))
    return bool(1 - clear - opaque <= opaque + 0.1)


def _split(values: np.ndarray, has_alpha: bool, orientation: int | None) -> Bands:
    if values.dtype.kind == "c":
        raise ValueError("it holds complex numbers; save their magnitude")
    count = values.shape[2] - has_alpha
    shown = values[..., : 3 if count >= 3 else 1]
    return Bands(shown, _opacity(values) if has_alpha else None, orientation, count)


def _opacity(values: np.ndarray) -> np.ndarray:
    share = np.nan_to_num(values[..., -1] / np.float32(_full(values))).clip(0, 1)
    return (255 * share).round().astype(np.uint8)


def _full(values: np.ndarray) -> int:
    return int(np.iinfo(values.dtype).max) if values.dtype.kind in "iu" else 1
