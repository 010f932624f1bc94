"""ADDA's task across modalities: from objects in RGB to other rooms' objects in depth (HHA)."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dabench.datasets.files.search import Files
from dabench.datasets.formats import nyud_frames
from dabench.datasets.formats.nyud_frames import FrameSet, open_labelled, read_layer
from dabench.datasets.rgbd.hha import encode_hha
from dabench.datasets.suite import (
    Domain,
    Example,
    LazyExamples,
    Protocol,
    PublishedFile,
    Recipe,
    Suite,
)

if TYPE_CHECKING:
    import h5py

Picture = Callable[["h5py.File", int], np.ndarray]

SIZE = 224
FILE = PublishedFile(
    "nyu_depth_v2_labeled.mat",
    "md5:520609c519fba3ba5ac58c8fefcc3530",
    ("https://horatio.cs.nyu.edu/mit/silberman/nyu_depth_v2/nyu_depth_v2_labeled.mat",),
)
CLASSES = (
    *("bathtub", "bed", "bookshelf", "box", "chair", "counter", "desk", "door", "dresser"),
    *("garbage-bin", "lamp", "monitor", "night-stand", "pillow", "sink", "sofa", "table"),
    *("television", "toilet"),
)


def read(files: Files, part: FrameSet, picture: Picture) -> Iterator[LazyExamples]:
    path = files.find(FILE.name)
    with open_labelled(path) as file:
        names = [name.replace(" ", "-") for name in nyud_frames.read_names(file)]
        indices = nyud_frames.frame_indices(part, len(file["images"]))
    classes = {label: name for label, name in enumerate(names, start=1) if name in CLASSES}
    for index in indices:
        yield partial(_objects, path, index, picture, classes)


def _objects(
    path: Path, index: int, picture: Picture, classes: dict[int, str]
) -> Iterator[Example]:
    """The tight box around each instance in a frame. Instances are numbered within each class."""
    with open_labelled(path) as file:
        labels, instances = read_layer(file, "labels", index), read_layer(file, "instances", index)
        present = [label for label in np.unique(labels).tolist() if label in classes]
        if not present:
            return
        image = picture(file, index)
    frame = f"frame_{index + 1:04}"
    for label in present:
        for instance in np.unique(instances[labels == label]):
            rows, columns = np.nonzero((labels == label) & (instances == instance))
            box = image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
            name = f"{frame}/{classes[label]}_{instance}"
            yield Example(box, classes[label], name=name, group=frame)


def _colour(file: "h5py.File", index: int) -> np.ndarray:
    return read_layer(file, "images", index)


def _hha(file: "h5py.File", index: int) -> np.ndarray:
    centimetres = 100 * read_layer(file, "depths", index).astype(float)
    return encode_hha(centimetres, read_layer(file, "rawDepths", index) > 0, nyud_frames.CAMERA)


def _domain(name: str, part: FrameSet, picture: Picture, count: int) -> Domain:
    return Domain(
        name,
        partial(read, part=part, picture=picture),
        (FILE,),
        {"train": count},  # ADDA's count; its crops were not released
        homepage="https://cs.nyu.edu/~fergus/datasets/nyu_depth_v2.html",
        licence="none known",
        citation="Silberman et al., Indoor segmentation and support inference from RGBD images, "
        "ECCV 2012",
        size=SIZE,
    )


SUITE = Suite(
    "nyud",
    "Furniture in colour and in depth",
    CLASSES,
    domains=(_domain("rgb", "train", _colour, 2186), _domain("hha", "val", _hha, 2401)),
    tasks=("rgb:hha",),
    recipe=Recipe("vgg16", SIZE, steps=5000, batch_size=32, lr=1e-3, optimizer="sgd"),
    protocols={"default": Protocol(scored="adapted")},
    metrics=("accuracy", "class_accuracy"),
)
