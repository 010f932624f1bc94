"""DINOv2-S's features at 224 pixels on one core, beside a plain timm script."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import timm
import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.bench import Bench, compare
from benchmarks.conventional import NORMALISE
from dabench.datasets.store.store import Store, read_manifest
from dabench.datasets.user.add import add_suite
from dabench.orchestrator.trial.frozen import Extractor
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.pretrained import Pretrained

MODEL, SIZE, IMAGES = "vit_small_patch14_dinov2.lvd142m", 224, 32
T = TypeVar("T")


def main(bench: Bench) -> None:
    """Both read the same JPEG files. Ours is timed from its store, which `data add` fills once."""
    if not bench.pacs:
        print("features: skipped, as it needs --pacs")
        return
    photos, data = bench.scratch / "photos", bench.scratch / "data"
    files = sorted(next(bench.pacs.resolve().glob("**/photo")).glob("*/*.jpg"))
    for index, file in enumerate(files[: 2 * IMAGES]):
        link = photos / "ab"[index % 2] / "xy"[index // IMAGES] / file.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    add_suite("timed", photos, data)
    store = Store.open(data, read_manifest(data, "timed", "a"))
    weights = Pretrained(f"timm:{MODEL}", "default").fetch(DataFolder(data))
    extract = Extractor(f"timm:{MODEL}", "", (), weights, SIZE, 1, 3, "float32").load(data, "cpu")
    rows = np.argsort(store.names).tolist()  # the script's order

    torch.set_num_threads(1)
    model = timm.create_model(MODEL, pretrained=True, num_classes=0, img_size=SIZE).eval()
    steps = [transforms.Resize((SIZE, SIZE)), transforms.ToTensor(), NORMALISE]
    loader = DataLoader(ImageFolder(photos / "a", transforms.Compose(steps)), batch_size=8)

    @torch.inference_mode()
    def script() -> np.ndarray:
        return torch.cat([model(images) for images, _ in loader]).numpy()

    pairs = []
    for _ in range(1 + (bench.rounds or 5)):  # the first round only warms up
        (theirs, slow), (ours, quick) = _timed(script), _timed(lambda: extract(store, rows))
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
        pairs.append((slow / IMAGES, quick / IMAGES))
    compare("DINOv2-S features per image, timm script / ours", pairs[1:], "≥ 1.15")


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    """In the processor's seconds."""
    started = time.process_time()
    return work(), time.process_time() - started
