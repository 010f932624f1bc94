"""Names whatever in the user's folder looks like images or labels, and is not read."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from dabench.datasets.files import archives
from dabench.datasets.files.folders import files_under, some_of
from dabench.datasets.pictures import images
from dabench.datasets.user.image import UserImage
from dabench.datasets.user.lists import is_list

UNSUPPORTED = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2", ".pef", ".srw"),
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".nrrd", ".mha", ".czi", ".nd2", ".lif", ".svs"),
    *(".exr", ".hdr", ".jxl", ".psd", ".svg", ".fits", ".npy"),
)
CONTAINERS = (*archives.SUFFIXES, ".rar", ".7z", ".arrow", ".h5", ".hdf5", ".npz", ".tfrecord")
TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".txt", ".xls", ".xlsx")
TABLES_OPENED = 200  # at most, because some data sets have a text file per image
ABOUT_LABELS = re.compile(r"label|annotation|metadata|\bclass(es)?\b", re.IGNORECASE)
IMAGE_NAME = re.compile("|".join(rf"{re.escape(suffix)}\b" for suffix in images.SUFFIXES), re.I)


def unread_warnings(root: Path, read: Sequence[UserImage]) -> Iterator[str]:
    real_folder = cache(os.path.realpath)
    used = {path for image in read for path in (image.path, image.listing) if path}
    known = {(real_folder(path.parent), path.name) for path in used}
    kinds = images.SUFFIXES, UNSUPPORTED + CONTAINERS, TABLES
    unread = defaultdict(list)
    for path in files_under(root, [suffix for kind in kinds for suffix in kind]):
        if (real_folder(path.parent), path.name) not in known:
            unread[next(kind for kind in kinds if path.name.lower().endswith(kind))].append(path)

    # A single picture in the top folder is a figure or the sheet of `data show`, not data.
    if (found := unread[images.SUFFIXES]) and [path.parent for path in found] != [root]:
        where = some_of(list(dict.fromkeys(path.parent for path in found)))
        yield f"Images in {where} are left out ({len(found):,}), such as {found[0].name}."
    yield from _about_other_formats(unread[UNSUPPORTED + CONTAINERS])
    if found := list(filter(_may_hold_labels, islice(unread[TABLES], TABLES_OPENED))):
        yield f"These may hold labels, and are not read: {some_of(found)}."


def other_formats(root: Path) -> Iterator[str]:
    """Warnings about the files in a folder that are or may hold images, but are never read."""
    return _about_other_formats(list(files_under(root, UNSUPPORTED + CONTAINERS)))


def _about_other_formats(files: Sequence[Path]) -> Iterator[str]:
    if found := [file for file in files if file.name.lower().endswith(UNSUPPORTED)]:
        examples = list({file.suffix.lower(): file for file in reversed(found)}.values())
        yield (
            f"Files such as {some_of(sorted(examples))} are left out ({len(found):,}). "
            "Convert them to PNG or TIFF."
        )
    if found := [file for file in files if file.name.lower().endswith(CONTAINERS)]:
        yield f"These may hold images, and are not read: {some_of(found)}. Unpack or convert them."


def _may_hold_labels(file: Path) -> bool:
    if ABOUT_LABELS.search(file.stem) or file.suffix.lower() in (".parquet", ".xls", ".xlsx"):
        return True
    with suppress(OSError), file.open(errors="replace") as text:
        if file.suffix.lower() == ".txt":
            return is_list(file)
        start = text.read(4096).replace("\0", "")  # UTF-16 puts zero bytes between letters
        return bool(IMAGE_NAME.search(start) or ABOUT_LABELS.search(start.partition("\n")[0]))
    return False
