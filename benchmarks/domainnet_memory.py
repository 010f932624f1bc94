"""Peak memory and CPU time per image, to prepare a DomainNet domain and to stream batches from it.

    python benchmarks/domainnet_memory.py [IMAGES]

It measures IMAGES and ten times as many, each in a fresh process, and extends the line through the
two to the real size. The images are 400 × 300 crops of scikit-learn's photos. Linux only.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.store.store import Store
from dabench.datasets.suites.domainnet import CLASSES, COUNTS, SUITE

DOMAIN = "real"
FEWEST = 3600  # a smaller domain would stay in memory, and not stream
PHOTOS = 200
STEPS, BATCH = 60, 32


class Cost(NamedTuple):
    megabytes: float
    milliseconds: float  # of CPU time per image


def measure(count: int) -> tuple[Cost, Cost, float]:
    """Preparing, streaming, and the kilobytes stored per image."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_domain(folder, count)
        preparing, streaming = _in_new_process(_prepare, folder), _in_new_process(_stream, folder)
        stored = sum(file.stat().st_size for file in folder.glob("data/*/*/*"))
    return preparing, streaming, stored / count / 1000


def _write_domain(folder: Path, count: int) -> None:
    from sklearn.datasets import load_sample_images

    photos, random = load_sample_images().images, np.random.default_rng(0)
    for i in range(PHOTOS):
        top, left = random.integers(120), random.integers(240)
        Image.fromarray(photos[i % 2][top : top + 300, left : left + 400]).save(folder / f"{i}.jpg")
    for i in range(count):
        link = folder / DOMAIN / CLASSES[i % len(CLASSES)] / f"real_{i % 345:03}_{i:06}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(folder / f"{i % PHOTOS}.jpg")


def _prepare(folder: Path) -> Cost:
    start = time.process_time()
    count = prepare(SUITE, DOMAIN, folder / "data", folder / DOMAIN).counts["train"]
    return Cost(_megabytes("VmHWM"), 1000 * (time.process_time() - start) / count)


def _stream(folder: Path) -> Cost:
    """Pages of the store are left out: all trials share them, and the kernel can drop them."""
    import torch

    from dabench.datasets.loading.batches import Batches, Images, View
    from dabench.datasets.loading.splits import Part

    torch.set_num_threads(1)
    store = Store.open(folder / "data", prepare(SUITE, DOMAIN, folder / "data"))
    view = View(SUITE.recipe.image_size, 3, torch.device("cpu"))
    images = Images(Part(store, np.arange(len(store))), view)
    if not images.streams:
        raise ValueError(f"{len(store)} images do not stream. Measure at least {FEWEST}.")
    batches = Batches(images, BATCH, SUITE.recipe.augment, seed=0)
    start, peak = time.process_time(), 0.0
    for step in range(STEPS):
        batch = batches.images(batches.positions(step), step)
        peak = max(peak, _megabytes("RssAnon"))
    return Cost(peak, 1000 * (time.process_time() - start) / (STEPS * len(batch)))


def _in_new_process(work: Callable[[Path], Cost], folder: Path) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, folder).result()


def _megabytes(field: str) -> float:
    [kibibytes] = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 10**6


if __name__ == "__main__":
    few = int(sys.argv[1]) if len(sys.argv) > 1 else FEWEST
    (*small, _), (*large, kilobytes) = measure(few), measure(10 * few)
    real_sizes = {"preparing": max(COUNTS.values()), "streaming": sum(COUNTS.values())}
    for (what, real), a, b in zip(real_sizes.items(), small, large, strict=True):
        for count, cost in ((few, a), (10 * few, b)):
            print(f"{what} {count:>7,}: {cost.megabytes:5.0f} MB, {cost.milliseconds:.2f} ms each")
        growth = max(b.megabytes - a.megabytes, 0) / (9 * few)
        print(f"{what} {real:>7,}: {a.megabytes + growth * (real - few):5.0f} MB, extrapolated")
    print(f"stored: {kilobytes:.1f} kB per image")
