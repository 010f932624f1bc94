"""One picture, saved in the depths, ranges, modes and formats of cameras and instruments."""

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

SIDE = 24
RANGES = [
    *(("uint16", 0, top) for top in (255, 1023, 2550, 4095, 16383, 65535)),
    *(("uint16", 29000, 31000), ("int16", -1024, 3000), ("int32", 0, 10**6), ("uint32", 0, 4095)),
    *(("float32", 0, 1), ("float32", 0, 1.02), ("float32", -1, 1), ("float32", 0, 255)),
    *(("float32", 280, 310), ("float64", 0, 0.003), ("float16", -2, 2.5), ("uint8", 0, 255)),
]
PICTURES = [
    *(("RGB", suffix) for suffix in (".png", ".jpg", ".webp", ".tif", ".heic", ".avif", ".jp2")),
    *(("RGBA", ".png"), ("RGBA", ".tif"), ("LA", ".png"), ("P", ".gif"), ("CMYK", ".tif")),
]


def picture(turns=0):
    """A smooth colour picture in 0–1 that no turn or mirror leaves the same."""
    y, x = np.mgrid[0 : 1 : SIDE * 1j, 0 : 1 : SIDE * 1j]
    return np.rot90(np.dstack([x, 0.75 * x + 0.25 * y, 0.5 * x + 0.5 * y**2]), turns)


def write_values(stem, shares, dtype, low, high, bands=1, suffix=".tif", **options):
    """Bands beyond the third hold something else, as infrared does."""
    others = np.repeat(0.1 + 0.2 * shares[::-1, :, :1], max(bands - 3, 0), axis=2)
    values = (low + (high - low) * np.dstack([shares, others])[..., :bands]).astype(dtype)
    file = stem.with_suffix(suffix)
    file.parent.mkdir(parents=True, exist_ok=True)
    if suffix == ".png":
        file.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    elif options.get("planarconfig") == "separate":
        tifffile.imwrite(file, values.transpose(2, 0, 1), **options)
    else:
        tifffile.imwrite(file, values.squeeze(), **options)
    return file


def write_picture(stem, shares, mode, suffix):
    image = Image.fromarray((255 * shares).round().astype(np.uint8)).convert(mode)
    if "A" in mode:  # a clear corner, with black behind it
        image.paste(0, (0, 0, 3, 3))
    stem.parent.mkdir(parents=True, exist_ok=True)
    image.save(file := stem.with_suffix(suffix))
    return file


def draw_values(draws, dtype, low, high):
    """The options of `write_values`, for some layout that can hold these values."""
    bands = draws.choice([1, 3, 4, 5, 13])
    options = {"dtype": dtype, "low": low, "high": high, "bands": bands}
    if dtype == "uint16" and bands <= 3 and draws.random() < 0.5:
        return options | {"suffix": ".png"}
    if bands > 1:
        options["planarconfig"] = draws.choice(["contig", "separate"])
        options["photometric"] = draws.choice(["rgb", "minisblack"])
    return options | {"compression": draws.choice([None, "lzw", "zlib"])}
