"""VisDA-2017: renderings of 3D models, and crops of COCO photos. Papers rank by class accuracy."""

from collections.abc import Iterator
from functools import partial

from dabench.datasets.files.search import Files
from dabench.datasets.formats.class_folders import examples_in
from dabench.datasets.suite import Domain, Example, Protocol, PublishedFile, Recipe, Suite

NAMES = "aeroplane bicycle bus car horse knife motorcycle person plant skateboard train truck"
CLASSES = tuple(NAMES.split())
VEHICLES = ("bicycle", "bus", "car", "motorcycle", "train", "truck")
BASE = "http://csr.bu.edu/ftp/visda17/clf/"
# The publisher's splits `train` and `validation` are the two domains. Papers do not use its `test`.
DOMAINS = {"synthetic": ("train", 152397), "real": ("validation", 55388)}
WHOLE = Protocol(scored="adapted", ranked_by="class_accuracy")


def read(files: Files, folder: str) -> Iterator[Example]:
    """Labels come from the class folders, because editions number `image_list.txt` differently."""
    # The name `train` alone would also find the class of that name.
    return examples_in(files, files.find(f"{folder}/{CLASSES[0]}").parent, CLASSES)


SUITE = Suite(
    "visda",
    "VisDA-2017: renderings of 3D models, and photos",
    CLASSES,
    domains=tuple(
        Domain(
            name,
            partial(read, folder=folder),
            (PublishedFile(f"{folder}.tar", urls=(f"{BASE}{folder}.tar",)),),
            {"train": count},
            homepage="https://github.com/VisionLearningGroup/taskcv-2017-public",
            licence="non-commercial research and education; no redistribution",
            citation="Peng et al., VisDA: the visual domain adaptation challenge, 2017",
            size=256,
            encoding="jpeg",  # decoded, the two domains would take 41 GB
        )
        for name, (folder, count) in DOMAINS.items()
    ),
    tasks=("synthetic:real",),
    recipe=Recipe(
        "resnet50",
        224,
        steps=10000,
        batch_size=32,
        lr=1e-3,
        optimizer="sgd",
        weight_decay=5e-4,
        augment="crop_flip",
    ),
    protocols={
        "default": WHOLE,
        "inductive": Protocol(scored="rest", adapted=0.8, ranked_by="class_accuracy"),
        "partial": WHOLE.as_partial(CLASSES, kept=CLASSES[:6]),
        "open": WHOLE.as_open_set(known=VEHICLES),
    },
    metrics=("class_accuracy", "accuracy"),
)
