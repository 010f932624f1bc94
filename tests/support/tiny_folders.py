"""A few small images in each folder suite's published format."""

import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.registry import built_in_suites
from dabench.seeds import derive_seed

IMAGES = 12  # a domain; image i has the suite's class i % CLASSES
CLASSES = 3


def write_image(path, seed=None, size=(20, 16), mode="RGB"):
    """Blotches that the seed, or else the file's name, decides."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.RandomState(derive_seed(0, path.name if seed is None else seed))
    blotches = Image.fromarray(random.randint(256, size=(4, 4, 3), dtype=np.uint8))
    blotches.resize(size).convert(mode).save(path)
    return path


def write_domain(folder, classes, prefix, suffix=".jpg", **options):
    return [
        write_image(folder / classes[i % CLASSES] / f"{prefix}_{i:02}{suffix}", **options)
        for i in range(IMAGES)
    ]


def _class_folders(top, *domains, level=""):
    def write(root, classes):
        for domain in domains:
            write_domain(root / top / domain / level, classes, domain)

    return write


def _terra_incognita(root, classes):
    parts = ("train", "cis_val", "cis_test", "trans_val", "trans_test")
    categories = [{"id": 30 - i, "name": name} for i, name in enumerate([*classes, "car"])]
    tables = [{"images": [], "annotations": [], "categories": categories} for _ in parts]
    for location in (100, 38, 43, 46, 7):
        for i in range(IMAGES + 1):
            name, table = f"{location}_{i:02}", tables[i % len(parts)]
            write_image(root / "eccv_18_all_images_sm" / f"{name}.jpg")
            table["images"].append({"id": name, "file_name": f"{name}.jpg", "location": location})
            category = categories[i % CLASSES if i < IMAGES else -1]
            # Two animals in a frame are two annotations.
            table["annotations"] += [{"image_id": name, "category_id": category["id"]}] * 2
    (folder := root / "eccv_18_annotation_files").mkdir()
    for part, table in zip(parts, tables, strict=True):
        (folder / f"{part}_annotations.json").write_text(json.dumps(table))


def _domainnet(root, classes):
    for domain in ("clipart", "infograph", "painting", "quickdraw", "real", "sketch"):
        paths = write_domain(root / domain, classes, domain)
        write_image(root / domain / classes[0] / "a_duplicate_in_no_list.jpg")
        lines = [f"{path.relative_to(root)} {i % CLASSES}\n" for i, path in enumerate(paths)]
        (root / f"{domain}_train.txt").write_text("".join(lines[:8]))
        (root / f"{domain}_test.txt").write_text("".join(lines[8:]))
        shutil.make_archive(root / domain, "zip", root, domain)
        shutil.rmtree(root / domain)


def write_visda(root, classes, used=CLASSES):
    """The first class has one more image, so that class accuracy differs from accuracy."""
    for folder, suffix in ("train", "png"), ("validation", "jpg"):
        labels = [0, *(i % used for i in range(IMAGES))]
        names = [f"{classes[label]}/{folder}_{i:02}.{suffix}" for i, label in enumerate(labels)]
        for name in names:
            write_image(root / folder / name)
        lines = (f"{name} {label}\n" for name, label in zip(names, labels, strict=True))
        (root / folder / "image_list.txt").write_text("".join(lines))


WRITERS = {
    "office31": _class_folders("", "amazon", "dslr", "webcam", level="images"),
    "pacs": _class_folders("kfold", "art_painting", "cartoon", "photo", "sketch"),
    "vlcs": _class_folders("VLCS", "Caltech101", "LabelMe", "SUN09", "VOC2007"),
    "office_home": _class_folders(
        "OfficeHomeDataset_10072016", "Art", "Clipart", "Product", "Real World"
    ),
    "terra_incognita": _terra_incognita,
    "domainnet": _domainnet,
    "visda": write_visda,
}
SUITES = tuple(WRITERS)


def write_tiny(suite_name: str, scratch: Path) -> Path:
    root = scratch / f"published_{suite_name}"
    WRITERS[suite_name](root, built_in_suites()[suite_name].classes)
    return root


def prepare_tiny(suite_name: str, data_dir: Path, scratch: Path):
    """Prepare every domain of the suite, and return their manifests."""
    suite, root = built_in_suites()[suite_name], write_tiny(suite_name, scratch)
    return [prepare(suite, domain.name, data_dir, root) for domain in suite.domains]
