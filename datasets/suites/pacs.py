"""PACS: photos, paintings, cartoons and sketches of seven classes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from dabench.datasets.files.search import Files
from dabench.datasets.formats.class_folders import read_class_folders
from dabench.datasets.pictures.images import UnreadableImage, read_pixels
from dabench.datasets.suite import Domain, Example, LazyExamples
from dabench.datasets.suites._domainbed import SIZE, domainbed_suite
from dabench.datasets.suites._hosts import on_drive, on_github

CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
COUNTS = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
FINGERPRINTS = {  # docs/data.md says which copy gave them
    "art_painting": "78e0dc9dbbc955d0",
    "cartoon": "7a01b67a4d46b035",
    "photo": "c981a7bb09583a8e",
    "sketch": "8dd59e47b038b891",
}
ARCHIVE = on_drive(
    "PACS.zip", "md5:fd5db817f7cdafeef3bfd525aaf9b42e", "1JFr8f805nMUelQWWmfnJR3y4_SYoN5Pd"
)
MIRROR = on_github("MachineLearning2020/Homework3-PACS", "d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8")
BROKEN_IN_SOME_COPIES = "dog/n02103406_4068-1.png"


def read(files: Files, domain: str) -> Iterator[Example | LazyExamples]:
    for example in read_class_folders(files, domain, CLASSES):
        may_be_broken = example.name.endswith(BROKEN_IN_SOME_COPIES)
        yield partial(_if_readable, example) if may_be_broken else example


def _if_readable(example: Example) -> Iterator[Example]:
    assert isinstance(example.pixels, Path)
    with suppress(UnreadableImage):
        yield replace(example, pixels=read_pixels(example.pixels, SIZE))


SUITE = domainbed_suite(
    "pacs",
    "Photos, paintings, cartoons and sketches",
    CLASSES,
    (
        Domain(
            name,
            partial(read, domain=name),
            (ARCHIVE,),
            {"train": count},
            licence="none stated; released for research",
            citation="Li et al., Deeper, broader and artier domain generalization, ICCV 2017",
            size=SIZE,
            fingerprint=FINGERPRINTS[name],
            mirrors=(MIRROR,),
        )
        for name, count in COUNTS.items()
    ),
)
