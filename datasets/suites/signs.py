"""Synthetic traffic signs against photographed ones, as in DANN and DSN."""

import csv
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from dabench.datasets.files.folders import subfolders
from dabench.datasets.files.search import Files
from dabench.datasets.formats.parsing import open_raw, parsing, read_lines, read_list
from dabench.datasets.pictures.images import list_images, open_image
from dabench.datasets.suite import (
    Domain,
    Example,
    LazyExamples,
    Protocol,
    PublishedFile,
    Recipe,
    Suite,
)
from dabench.datasets.suites._hosts import on_github
from dabench.datasets.synthetic.signs import draw_sign, fit_pictogram

SIZE = 40
GTSRB_IMAGES = 39_209
TEMPLATE_IMAGES = 43 * 400
LOOKS = {  # in the order of GTSRB's class numbers
    **{f"limit_{speed}": f"{speed} km/h speed limit" for speed in (20, 30, 50, 60, 70, 80)},
    "end_of_limit_80": "grey crossed-out end of 80 km/h speed limit",
    **{f"limit_{speed}": f"{speed} km/h speed limit" for speed in (100, 120)},
    "no_overtaking": "round no overtaking",
    "no_overtaking_trucks": "round no overtaking by trucks",
    "priority_at_crossing": "triangular priority at the next crossing",
    "priority_road": "yellow diamond priority road",
    "give_way": "upside-down triangular give way",
    "stop": "stop",
    "no_vehicles": "empty red circle no vehicles",
    "no_trucks": "round no trucks",
    "no_entry": "red no entry",
    "danger": "triangular exclamation mark warning",
    "bend_left": "triangular left bend warning",
    "bend_right": "triangular right bend warning",
    "double_bend": "triangular double bend warning",
    "uneven_road": "triangular bumpy road warning",
    "slippery_road": "triangular slippery road warning",
    "road_narrows": "triangular road narrows warning",
    "roadworks": "triangular roadworks warning",
    "traffic_lights": "triangular traffic lights warning",
    "pedestrians": "triangular pedestrian warning",
    "children": "triangular children crossing warning",
    "cyclists": "triangular bicycle warning",
    "ice": "triangular snowflake warning",
    "animals": "triangular deer crossing warning",
    "end_of_restrictions": "grey striped end of all restrictions",
    "turn_right": "blue turn right arrow",
    "turn_left": "blue turn left arrow",
    "ahead_only": "blue straight ahead arrow",
    "ahead_or_right": "blue straight or right arrows",
    "ahead_or_left": "blue straight or left arrows",
    "keep_right": "blue keep right arrow",
    "keep_left": "blue keep left arrow",
    "roundabout": "blue roundabout",
    "end_of_no_overtaking": "grey crossed-out end of no overtaking",
    "end_of_no_overtaking_trucks": "grey crossed-out end of no overtaking by trucks",
}
CLASSES = tuple(LOOKS)


def read_syn_signs(files: Files) -> Iterator[Example]:
    path = files.find("train_labelling.txt")
    return read_list(path, path.parent, "train")


def read_gtsrb(files: Files) -> Iterator[LazyExamples]:
    # torchvision's smaller edition counts only where the whole set is absent.
    found = files.choose("Final_Training/Images", fits=Path.is_dir, optional=True)
    found = found or _find_edition(files, "000??/GT-000??.csv", kaggles="Train.csv")
    if found.name.lower() == "train.csv":
        yield from _annotated(found, found.parent)
        return
    for folder in subfolders(found if found.is_dir() else found.parents[1]):
        if folder.name.isdecimal():
            yield from _annotated(folder / f"GT-{folder.name}.csv", folder)


def read_gtsrb_test(files: Files) -> Iterator[LazyExamples]:
    found = _find_edition(files, "Final_Test/Images", kaggles="Test.csv")
    if found.is_dir():
        return _annotated(files.find("GT-final_test.csv"), found)
    return _annotated(found, found.parent)


def _find_edition(files: Files, publishers: str, kaggles: str) -> Path:
    """What marks the publisher's edition, or else the table of Kaggle's."""

    def fits(path: Path) -> bool:  # many other data sets have a `train.csv`
        if path.name.lower() != kaggles.lower():
            return True
        with path.open("rb") as table:
            return b"Roi.X1" in table.readline()

    found = files.choose(publishers, optional=True) or files.choose(publishers, kaggles, fits=fits)
    if found:
        return found
    raise files.missing(f"{publishers}, or {kaggles} of Kaggle's edition,")


def _annotated(table: Path, folder: Path) -> Iterator[LazyExamples]:
    # The publisher separates fields with semicolons, Kaggle with commas. No field holds either.
    rows = csv.DictReader((line.replace(",", ";") for line in read_lines(table)), delimiter=";")
    for row in rows:
        with parsing(f"{table}, line {rows.line_num}", "a file name, a region and a ClassId"):
            left, top, right, bottom = (int(row[f"Roi.{key}"]) for key in ("X1", "Y1", "X2", "Y2"))
            if right <= left or bottom <= top:
                raise ValueError("the region is empty")
            # Some copies of Kaggle's table have another machine's folders before `Train/`.
            name = row.get("Filename") or re.sub(r"^.*/(?=Train/|Test/)", "", row["Path"])
            path, label = folder / name, int(row["ClassId"])
        yield partial(_sign, path, (left, top, right, bottom), label)


def _sign(path: Path, region: tuple[int, int, int, int], label: int) -> Iterator[Example]:
    """The sign without its border, since the synthetic signs fill their images."""
    name = f"{path.parent.name}/{path.name}"
    # A training image's name ends in `_<frame>`. A test image is a track of its own.
    track = f"{path.parent.name}/{path.name.rsplit('_', 1)[0]}"
    yield Example(np.asarray(open_image(path).crop(region)), label, name=name, group=track)


def read_template_signs(files: Files) -> Iterator[Example]:
    pictograms = [fit_pictogram(open_raw(path)) for path in _pictogram_paths(files)]
    random = Random(0)
    for index in range(TEMPLATE_IMAGES):
        label = index % len(CLASSES)
        yield Example(draw_sign(pictograms[label], random), label, name=str(index))


def _pictogram_paths(files: Files) -> list[Path]:
    def numbered_beside(last: Path) -> dict[int, Path]:
        return {int(p.stem): p for p in list_images(last.parent) if p.stem.isdecimal()}

    def fits(last: Path) -> bool:
        return sorted(numbered_beside(last)) == list(range(len(CLASSES)))

    if last := files.choose("42.*", "042.*", "00042.*", fits=fits):
        return [path for _, path in sorted(numbered_beside(last).items())]
    raise files.missing("folder of exactly 43 pictograms, named 0.png to 42.png by GTSRB class,")


def _gtsrb(
    name: str,
    read: Callable[[Files], Iterator[LazyExamples]],
    count: int,
    md5s: dict[str, str],
    fingerprint: str = "",
    mirrors: tuple[PublishedFile, ...] = (),
) -> Domain:
    base = "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/"
    return Domain(
        name,
        read,
        tuple(PublishedFile(file, f"md5:{md5}", (base + file,)) for file, md5 in md5s.items()),
        {"train": count},
        homepage="https://benchmark.ini.rub.de",
        licence="free to use with a citation",
        citation="Stallkamp et al., Man vs. computer: benchmarking machine learning algorithms "
        "for traffic sign recognition, Neural Networks 2012",
        size=SIZE,
        fingerprint=fingerprint,
        mirrors=mirrors,
    )


KAGGLES_EDITION = on_github(
    "08mahmudul/Traffic-Sign-Classification", "f9787ec9d38bcfcb6de58867a3708409160f83aa"
)
DOMAINS = (
    Domain(
        "syn_signs",
        read_syn_signs,
        (
            PublishedFile(  # a third party's copy: the authors' page is gone
                "synthetic_data.zip",
                page="https://drive.google.com/file/d/1wgLzFwrUOz0dLjuCWZ0ylDWQR0xTdJ9X",
            ),
        ),
        {"train": 100_000},
        licence="none known",
        citation="Moiseev et al., Evaluation of traffic sign recognition methods trained on "
        "synthetically generated data, ACIVS 2013",
        size=SIZE,
    ),
    _gtsrb(
        "gtsrb",
        read_gtsrb,
        GTSRB_IMAGES,
        {"GTSRB_Final_Training_Images.zip": "f33fd80ac59bff73c82d25ab499e03a3"},
        fingerprint="635802fc127ed072",  # docs/data.md says which copy gave it
        mirrors=(KAGGLES_EDITION,),
    ),
    # Neither paper uses the official test images, so they make a task to tune on.
    _gtsrb(
        "gtsrb_test",
        read_gtsrb_test,
        12_630,
        {
            "GTSRB_Final_Test_Images.zip": "c7e4e6327067d32654124b0fe9e82185",
            "GTSRB_Final_Test_GT.zip": "fe31e9c9270bbcd7b84b7f21a9d9d9e5",
        },
    ),
    Domain(
        "template_signs",
        read_template_signs,
        (
            PublishedFile(
                "Meta/0.png to Meta/42.png",
                page="https://www.kaggle.com/datasets/meowmeowmeowmeowmeow/gtsrb-german-traffic-sign",
            ),
        ),
        {"train": TEMPLATE_IMAGES},
        licence="that of the pictograms",
        stand_in=True,
    ),
)

SUITE = Suite(
    "signs",
    "German traffic signs, drawn and photographed",
    CLASSES,
    DOMAINS,
    tasks=("syn_signs:gtsrb",),
    recipe=Recipe("dann_gtsrb", SIZE, steps=10_000, batch_size=64, lr=3e-4),
    protocols={
        "default": Protocol(scored="rest", adapted=0.8),
        # The papers split at random, so one physical sign is both adapted on and scored.
        "dann": Protocol(scored="rest", adapted=31_367 / GTSRB_IMAGES, by_group=False),
        "dsn": Protocol(scored="rest", adapted=1_280 / GTSRB_IMAGES, by_group=False),
    },
    class_names={name: f"{look} traffic sign" for name, look in LOOKS.items()},
)
