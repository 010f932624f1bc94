"""DomainBed's augmentation at 224 × 224 on PACS, on one core: Pillow against dabench.

Both sides give the same number of batches from each domain, as floats in [0, 1]. Normalising is
left out of both: in dabench the network does it.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from benchmarks.bench import Bench, compare
from dabench.datasets.files.search import Files
from dabench.datasets.formats.class_folders import find_domain_folder
from dabench.datasets.loading.batches import Batches, Images, View
from dabench.datasets.loading.splits import Part
from dabench.datasets.pictures.images import list_images
from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.store.store import Store, read_manifest
from dabench.datasets.suites.pacs import SUITE

SIZE, BATCH = 224, 32
STEPS = 2  # per round, each with a batch from every domain
CONVENTIONAL = transforms.Compose([
    transforms.RandomResizedCrop(SIZE, scale=(0.7, 1.0)),
    transforms.RandomHorizontalFlip(),
    transforms.ColorJitter(0.3, 0.3, 0.3, 0.3),
    transforms.RandomGrayscale(),
    transforms.ToTensor(),
])  # fmt: skip


def measure(data_dir: Path, originals: Path, rounds: int) -> list[tuple[float, float]]:
    """CPU seconds per image for each round: Pillow with decoding, then dabench.

    PACS is prepared from `originals` if `data_dir` lacks it.
    """
    names = [domain.name for domain in SUITE.domains]
    ours = [_batches(name, data_dir, originals) for name in names]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            files = Files([originals.resolve()], Path(scratch))
            paths = [list(list_images(find_domain_folder(files, n, SUITE.classes))) for n in names]
            sides = partial(_conventional_step, paths), partial(_our_step, ours)
            pairs = [(_time(sides[0], i), _time(sides[1], i)) for i in range(rounds + 1)]
    finally:
        torch.set_num_threads(threads)
    return pairs[1:]  # the first round only warms up


def _batches(domain: str, data_dir: Path, originals: Path) -> Batches:
    manifest = read_manifest(data_dir, SUITE.name, domain)
    store = Store.open(data_dir, manifest or prepare(SUITE, domain, data_dir, originals))
    images = Images(Part(store, np.arange(len(store))), View(SIZE, 3, torch.device("cpu")))
    return Batches(images, BATCH, "domainbed", seed=0)


def _conventional_step(domains: list[list[Path]], step: int) -> None:
    for paths in domains:
        chosen = np.random.default_rng(step).choice(len(paths), BATCH, replace=False)
        torch.stack([CONVENTIONAL(Image.open(paths[i]).convert("RGB")) for i in chosen])


def _our_step(domains: list[Batches], step: int) -> None:
    for batches in domains:
        batches.images(batches.positions(step), step)


def _time(run_step: Callable[[int], None], round_: int) -> float:
    start = time.process_time()
    for step in range(round_ * STEPS, (round_ + 1) * STEPS):
        run_step(step)
    return (time.process_time() - start) / (STEPS * BATCH * len(SUITE.domains))


def main(bench: Bench) -> None:
    if bench.pacs:
        pairs = measure(bench.data, bench.pacs, bench.rounds or 7)
        compare("DomainBed's augmentation of an image, PIL / ours", pairs, "≥ 4")
    else:
        print("augmentation: skipped, as it needs --pacs")
