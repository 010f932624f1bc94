"""Helpers for publishers' files, whose errors name the file and, in a list, the line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from dabench.datasets.pictures.images import UnreadableImage
from dabench.datasets.suite import Example, Split
from dabench.errors import InputError


@contextmanager
def parsing(place: Path | str, form: str, error: type[InputError] = InputError) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as cause:  # each parser raises its own errors on a file of another format
        raise error(f"{place}: cannot be read as {form} ({cause})") from cause


def read_lines(path: Path) -> list[str]:
    with parsing(path, "UTF-8 text"):
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    if not any(lines):
        raise InputError(f"{path} is empty.")
    return lines


def read_list(path: Path, folder: Path, split: Split) -> Iterator[Example]:
    """Lines of an image's path within `folder` and its class. Further fields are ignored."""
    for number, line in enumerate(read_lines(path), start=1):
        if line:
            with parsing(f"{path}, line {number}", "a file name and a class number"):
                name, label, *_ = line.split()
                if int(label) < 0:
                    raise ValueError("the number is negative")
            yield Example(folder / name.replace("\\", "/"), int(label), split, name)


def open_raw(path: Path) -> Image.Image:
    """The image with its bit depth and channels unchanged, as depth maps and masks need."""
    with parsing(path, "an image", UnreadableImage), Image.open(path) as image:
        return image.copy()
