"""TerraIncognita: animals at four of the Caltech camera traps."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from dabench.datasets.files.search import Files
from dabench.datasets.formats.class_folders import examples_in
from dabench.datasets.suite import Domain, Example, PublishedFile
from dabench.datasets.suites._domainbed import SIZE, domainbed_suite

NAMES = "bird bobcat cat coyote dog empty opossum rabbit raccoon squirrel"
CLASSES = tuple(NAMES.split())
# What today's files give, 24,330 in all. DomainBed's paper counted 24,788.
COUNTS = {100: 4741, 38: 9736, 43: 3970, 46: 5883}
PARTS = ("train", "cis_val", "cis_test", "trans_val", "trans_test")
BASE = "https://storage.googleapis.com/public-datasets-lila/caltechcameratraps/"
ARCHIVES = tuple(
    PublishedFile(name, urls=(BASE + name,))
    for name in ("eccv_18_annotations.tar.gz", "eccv_18_all_images_sm.tar.gz")
)


def read(files: Files, location: int) -> Iterator[Example]:
    """From the class folders that DomainBed sorts the frames into, or from the annotations."""
    patterns = f"location_{location}", f"L{location}"
    found = files.choose(*patterns, fits=Path.is_dir, optional=True)
    found = found or files.find(*patterns, "trans_test_annotations.json")
    if found.is_dir():
        yield from examples_in(files, found, CLASSES)
        return
    frames = files.find("eccv_18_all_images_sm/*.jpg").parent
    for name, label in sorted(set(_annotated(found.parent, location))):
        yield Example(frames / name, label, name=name)


def _annotated(folder: Path, location: int) -> Iterator[tuple[str, str]]:
    """A frame counts once for each class that is annotated on it."""
    for part in PARTS:
        table = json.loads((folder / f"{part}_annotations.json").read_bytes())
        classes = {category["id"]: category["name"] for category in table["categories"]}
        names = {i["id"]: i["file_name"] for i in table["images"] if int(i["location"]) == location}
        for annotation in table["annotations"]:
            label = classes[annotation["category_id"]]
            if annotation["image_id"] in names and label in CLASSES:
                yield names[annotation["image_id"]], label


_SUITE = domainbed_suite(
    "terra_incognita",
    "Animals at four camera traps",
    CLASSES,
    (
        Domain(
            f"location_{location}",
            partial(read, location=location),
            ARCHIVES,
            {"train": count},
            homepage="https://lila.science/datasets/caltech-camera-traps",
            licence="CDLA-Permissive 1.0",
            citation="Beery, Van Horn and Perona, Recognition in terra incognita, ECCV 2018",
            size=SIZE,
        )
        for location, count in COUNTS.items()
    ),
)
SUITE = replace(_SUITE, class_names={"empty": "landscape with no animal"})
