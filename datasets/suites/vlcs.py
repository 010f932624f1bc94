"""VLCS: five classes that four photo collections share."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from dabench.datasets.files.search import Files
from dabench.datasets.formats.class_folders import read_class_folders
from dabench.datasets.pictures.images import UnreadableImage, read_pixels
from dabench.datasets.suite import Domain, Example, LazyExamples
from dabench.datasets.suites._domainbed import SIZE, domainbed_suite
from dabench.datasets.suites._hosts import on_drive

CLASSES = ("bird", "car", "chair", "dog", "person")
COUNTS = {"caltech101": 1415, "labelme": 2656, "sun09": 3282, "voc2007": 3376}
# JiGen's and Dassl's edition has these folders, and numbers the classes in the order above.
OTHER_NAMES = {
    "caltech101": ("caltech", "caltech_101"),
    "labelme": (),
    "sun09": ("sun",),
    "voc2007": ("pascal", "voc"),
}
ARCHIVE = on_drive(
    "VLCS.tar.gz", "md5:8870171eba660927d9668f4e515928e4", "1skwblH1_okBwxWxmRsp9_qi15hyPpxg8"
)
END_OF_JPEG = b"\xff\xd9"


def read(files: Files, domain: str) -> Iterator[LazyExamples]:
    for example in read_class_folders(files, domain, CLASSES, OTHER_NAMES[domain], numbered=True):
        yield partial(_even_if_cut_short, example)


def _even_if_cut_short(example: Example) -> Iterator[Example]:
    """Some of the published JPEGs end early. DomainBed trains on the part that is there."""
    assert isinstance(example.pixels, Path)
    try:
        pixels = read_pixels(example.pixels, SIZE)
    except UnreadableImage as error:
        try:
            pixels = read_pixels(io.BytesIO(example.pixels.read_bytes() + END_OF_JPEG), SIZE)
        except (UnreadableImage, OSError):
            raise error from None
    yield replace(example, pixels=pixels)


SUITE = domainbed_suite(
    "vlcs",
    "Photos from Caltech-101, LabelMe, SUN09 and PASCAL VOC 2007",
    CLASSES,
    (
        Domain(
            name,
            partial(read, domain=name),
            (ARCHIVE,),
            {"train": count},
            licence="that of each source collection; for research",
            citation="Fang, Xu and Rockmore, Unbiased metric learning, ICCV 2013",
            size=SIZE,
        )
        for name, count in COUNTS.items()
    ),
)
