"""From what a reader yields to the bytes that are stored, on all cores with bounded memory."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from joblib import cpu_count
from PIL import Image

from dabench.datasets.pictures.images import UnreadableImage, read_pixels, resize_pixels
from dabench.datasets.store.integrity import image_digest
from dabench.datasets.suite import Domain, Example, LazyExamples

JPEG_QUALITY = 90
T = TypeVar("T")
Item = TypeVar("Item", bound=Example | LazyExamples)


@dataclass(frozen=True)
class Decoded:
    example: Example
    shape: tuple[int, ...]
    content: bytes
    digest: str
    darkest: int
    mean: float
    brightest: int


def decode_all(
    items: Iterable[Example | LazyExamples], domain: Domain, unreadable: list[str]
) -> Iterator[Decoded]:
    """Decodes in the reader's order. Images that cannot be read are added to `unreadable`."""
    for result in in_threads(items, partial(_decode_item, domain=domain)):
        try:
            yield from result()
        except UnreadableImage as error:
            unreadable.append(str(error))


def in_threads(items: Iterable[Item], work: Callable[[Item], T]) -> Iterator[Callable[[], T]]:
    """Per item, a function that waits for its result. Only four items per thread are queued."""
    threads = cpu_count()
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:  # Pillow and numpy release the GIL
        for item in items:
            ready = isinstance(item, Example) and not isinstance(item.pixels, Path)
            if ready and not pending:  # an array is too little work to pay for a thread
                yield partial(work, item)
                continue
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result
        yield from (future.result for future in pending)


def _decode_item(item: Example | LazyExamples, domain: Domain) -> list[Decoded]:
    return [_decode(example, domain) for example in (item() if callable(item) else [item])]


def _decode(example: Example, domain: Domain) -> Decoded:
    if isinstance(example.pixels, Path):
        pixels = read_pixels(example.pixels, domain.size, domain.channels, domain.scales)
    else:
        pixels = np.atleast_3d(example.pixels.astype(np.uint8, casting="safe", copy=False))
        pixels = resize_pixels(pixels, domain.size) if domain.size else pixels
    content = as_stored(pixels, domain.encoding)
    levels = int(pixels.min()), int(pixels.sum()) / pixels.size, int(pixels.max())
    return Decoded(example, pixels.shape, content, image_digest(content), *levels)


def as_stored(pixels: np.ndarray, encoding: str) -> bytes:
    if encoding == "raw":
        return pixels.tobytes()
    file = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(file, "JPEG", quality=JPEG_QUALITY, subsampling="4:4:4")
    return file.getvalue()
