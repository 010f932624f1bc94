"""Labels image files."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from joblib import cpu_count
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm

from dabench.datasets.pictures.images import (
    LEAST_CONTRAST,
    UnreadableImage,
    blank_warning,
    list_images,
    open_bands,
    read_pixels,
)
from dabench.datasets.pictures.scales import Scale
from dabench.datasets.prepare.decoding import as_stored
from dabench.datasets.store.integrity import image_digest
from dabench.datasets.user.unread import other_formats
from dabench.errors import InputError
from dabench.orchestrator.model.classifier import Classifier, Sight
from dabench.orchestrator.model.familiar import MOST_COMPARED, unlike_warning
from dabench.orchestrator.trial.products import quick_products
from dabench.orchestrator.trial.vector_files import Shelf

PIXELS_PER_BATCH = 2**20
MOST_NAMED = 10  # unreadable images in one error message
NO_SCALE = (
    "have more bits or bands than a plain picture, and this model has no scale for them. A viewer "
    "may show them dark, pale or not at all, and so they are read. For a scale, run "
    "`dabench data add` with such images as the target, and train again."
)


def find_images(
    places: Iterable[str | Path], warn: Callable[[str], None] = warnings.warn
) -> list[Path]:
    """These files, and the images at any depth of these folders, each once."""
    images: list[Path] = []
    for place in (Path(place).expanduser() for place in places):
        if not place.exists():
            raise InputError(f"{place} does not exist.")
        for warning in other_formats(place) if place.is_dir() else ():
            warn(warning)
        if not (found := list(list_images(place)) if place.is_dir() else [place]):
            raise InputError(f"There are no images in {place}.")
        images += found
    return list(dict.fromkeys(images))


def as_file(image: Image.Image | str | Path, scratch: Path) -> str | Path:
    """A PIL image is saved without loss, so that it is read exactly as a file is."""
    if not isinstance(image, Image.Image):
        return image
    ImageOps.exif_transpose(image).save(file := scratch.with_suffix(".tiff"), compression="raw")
    return file


def label_images(
    classifier: Classifier,
    images: Sequence[Path],
    skip_unreadable: bool = False,
    warn: Callable[[str], None] = warnings.warn,
    data_dir: Path | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """`path`, `label` and `confidence` for each image, and why any were skipped.

    A frozen backbone passes only the images whose features the data folder lacks.
    """
    if classifier.channels == 4:
        raise InputError("This model reads depth, which image files lack. Use `trial export`.")
    height, width, channels = classifier.inputs.stored_shape
    scales = [Scale(*scale) for scale in classifier.inputs.scales]
    read = partial(_read, size=max(height, width), grey=channels == 1, scales=scales)
    lacks_a_scale = partial(_lacks_a_scale, kinds={scale.kind for scale in scales})
    side = max(height, width, *(sight.view.size for sight in classifier.sights))
    batch_size = max(PIXELS_PER_BATCH // side**2, 1)
    shelves = [
        Shelf(data_dir, s.folder) if data_dir and s.folder else None for s in classifier.sights
    ]

    rows: list[tuple[str, str, float]] = []
    unreadable: list[str] = []
    blank: list[Path] = []
    unscaled: list[Path] = []
    far: list[Tensor] = []
    compared = set(images[:: math.ceil(len(images) / MOST_COMPARED) or 1])
    starts = range(0, len(images), batch_size)
    with ThreadPoolExecutor(cpu_count()) as pool:
        for start in tqdm(starts, unit="batch", delay=2, leave=False, disable=None):
            paths = images[start : start + batch_size]
            outcomes = dict(zip(paths, pool.map(read, paths), strict=True))
            unscaled += compress(paths, pool.map(lacks_a_scale, paths))
            unreadable += [cause for cause in outcomes.values() if isinstance(cause, str)]
            # After an unreadable image, the rest are only read, so that the error names them all.
            if skip_unreadable or not unreadable:
                pixels = {p: found for p, found in outcomes.items() if not isinstance(found, str)}
                blank += [p for p, found in pixels.items() if np.ptp(found) < LEAST_CONTRAST]
                if pixels:
                    seen = _seen_by_each(classifier, shelves, [*pixels.values()])
                    rows += _label(classifier, pixels, seen)
                    far += _far(classifier, seen, [path in compared for path in pixels])
    if unscaled:
        warn(f"Some images ({len(unscaled):,}), such as {unscaled[0]}, {NO_SCALE}")
    if unreadable and not skip_unreadable:
        more = [f"and {len(unreadable) - MOST_NAMED} more"] if unreadable[MOST_NAMED:] else []
        lines = "\n  ".join(["These images cannot be read:", *unreadable[:MOST_NAMED], *more])
        raise InputError(f"{lines}\nMend them, or leave them out with --skip-unreadable.")
    if blank:
        warn(blank_warning(blank))
    if far and (warning := unlike_warning(torch.cat(far, 1))):
        warn(warning)
    return pd.DataFrame(rows, columns=["path", "label", "confidence"]), unreadable


def _read(path: Path, size: int, grey: bool, scales: Sequence[Scale]) -> np.ndarray | str:
    """The pixels as `data add` would store them, or why they cannot be read."""
    try:
        return read_pixels(path, size, 1 if grey else 3, scales)
    except UnreadableImage as error:
        return str(error)


def _lacks_a_scale(path: Path, kinds: set[str]) -> bool:
    with suppress(UnreadableImage), open_bands(path) as bands:
        return bands is not None and bands.kind not in kinds
    return False


def _label(
    classifier: Classifier, paths: Iterable[Path], seen: Sequence[Tensor]
) -> list[tuple[str, str, float]]:
    confidences, labels = classifier.classify(seen).max(1)
    return [
        (_text(path), classifier.classes[label], round(confidence, 6))
        for path, label, confidence in zip(
            paths, labels.tolist(), confidences.tolist(), strict=True
        )
    ]


def _far(classifier: Classifier, seen: Sequence[Tensor], compared: list[bool]) -> list[Tensor]:
    if not (classifier.familiar and any(compared)):
        return []
    return [torch.stack([f.far([own[compared] for own in seen]) for f in classifier.familiar])]


def _seen_by_each(
    classifier: Classifier, shelves: Sequence[Shelf | None], images: list[np.ndarray]
) -> list[Tensor]:
    pairs = zip(classifier.sights, shelves, strict=True)
    with quick_products("cpu", "float32") if all(shelves) else nullcontext():
        return [_seen(classifier, sight, shelf, images) for sight, shelf in pairs]


def _seen(
    classifier: Classifier, sight: Sight, shelf: Shelf | None, images: list[np.ndarray]
) -> Tensor:
    encoding = classifier.inputs.encoding
    digests = [image_digest(as_stored(image, encoding)) for image in images] if shelf else []
    found = shelf.find(digests) if shelf else {}
    seen = {at: torch.tensor(found[digest]) for at, digest in enumerate(digests) if digest in found}
    if new := [at for at in range(len(images)) if at not in seen]:
        batch = torch.from_numpy(np.stack([images[at] for at in new])).permute(0, 3, 1, 2)
        seen |= zip(new, sight(classifier.as_stored(batch.expand(-1, 3, -1, -1))), strict=True)
    return torch.stack([seen[at] for at in range(len(images))])


def _text(path: Path) -> str:
    """A file's name need not be UTF-8, but a table's cell must."""
    return bytes(path).decode(errors="backslashreplace")
