"""LINEMOD's photographs, and Wohlhart and Lepetit's renderings of its objects."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from dabench.datasets.formats.parsing import open_raw, parsing, read_lines
from dabench.datasets.pictures.images import UnreadableImage
from dabench.datasets.rgbd.camera import Camera
from dabench.datasets.rgbd.pose_crop import Viewpoint, crop, fill_holes
from dabench.datasets.suite import Example, LazyExamples
from dabench.errors import InputError

CAMERA = Camera(572.4114, 573.57043, 325.2611, 242.04899)  # the renderings use the same camera
FRAME = (480, 640)
RENDERING_DISTANCE = 40  # cm
RENDERING_DEPTH = 200  # cm, at the largest value of a pixel


def photographs(folders: Sequence[Path], label: str) -> Iterator[LazyExamples]:
    """`folders` are one object's `data` folders: colour and filled depth are separate downloads."""
    # Keyed by name, so that an archive beside its unpacked copy adds no image.
    colours = {path.name: path for folder in folders for path in sorted(folder.glob("color*.jpg"))}
    for colour in colours.values():
        number = colour.stem.removeprefix("color")
        filled = (folder / "inp" / f"depth{number}.png" for folder in folders)
        depth = next(filter(Path.exists, filled), colour.with_name(f"depth{number}.dpt"))
        view = _viewpoint(
            colour.with_name(f"rot{number}.rot"), colour.with_name(f"tra{number}.tra")
        )
        yield partial(_patch, colour, partial(_sensor_depth, depth), view, label)


def renderings(folder: Path, views: Sequence[Viewpoint], label: str) -> Iterator[LazyExamples]:
    colours = sorted(folder.glob("img*.png"))
    if len(colours) != len(views):
        raise InputError(
            f"{folder} has {len(colours):,} images for the {len(views):,} views of "
            "camPositionsElAz.txt and camOrientations.txt, so their poses are unknown."
        )
    for colour, view in zip(colours, views, strict=True):
        depth = colour.with_name(colour.name.replace("img", "dpt", 1))
        yield partial(_patch, colour, partial(_rendered_depth, depth), view, label)


def read_views(positions: Path) -> list[Viewpoint]:
    """Each position of the camera is rendered once per line of camOrientations.txt."""
    repeats = len(_numbers(positions.with_name("camOrientations.txt"), (-1, 2)))
    return [
        Viewpoint.on_sphere(elevation, azimuth, RENDERING_DISTANCE)
        for elevation, azimuth in np.repeat(_numbers(positions, (-1, 2)), repeats, axis=0)
    ]


def _patch(
    colour: Path, read_depth: Callable[[], np.ndarray], view: Viewpoint, label: str
) -> Iterator[Example]:
    pixels, depth = np.asarray(open_raw(colour).convert("RGB")), read_depth()
    if not pixels.shape[:2] == depth.shape == FRAME:
        raise UnreadableImage(f"{colour}: it or its depth is not a whole frame of 640 × 480")
    patch = crop(pixels, depth, view, CAMERA)
    yield Example(patch, label, name=f"{label}/{colour.name}", pose=view.quaternion())


def _viewpoint(rotation: Path, translation: Path) -> Viewpoint:
    return Viewpoint.upright(_numbers(rotation, (3, 3), 1), _numbers(translation, (3,), 1))


def _numbers(path: Path, shape: tuple[int, ...], header_lines: int = 0) -> np.ndarray:
    with parsing(path, "a table of numbers"):
        lines = read_lines(path)[header_lines:]
        return np.array(" ".join(lines).split(), float).reshape(shape)


def _sensor_depth(path: Path) -> np.ndarray:
    if path.suffix == ".png":
        millimetres = np.asarray(open_raw(path))
    else:
        with parsing(path, "a depth frame", UnreadableImage):
            shape = np.fromfile(path, "<u4", count=2)
            millimetres = np.fromfile(path, "<u2", offset=8).reshape(shape)
    return fill_holes(millimetres) / 10


def _rendered_depth(path: Path) -> np.ndarray:
    levels = np.atleast_3d(np.asarray(open_raw(path)))[..., 0]
    # Of a 16-bit PNG with several channels, Pillow keeps only the high bytes.
    return (levels + 0.5) * RENDERING_DEPTH / (2**8 if levels.dtype == np.uint8 else 2**16)
