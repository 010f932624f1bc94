"""Whether lists or tables inside the domains' folders are read in place of the class folders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dabench.datasets.user.classes import class_key, map_classes
from dabench.datasets.user.folders import read_folders
from dabench.datasets.user.image import UserImage
from dabench.errors import InputError
from dabench.grouping import group_by
from dabench.log import reworded


def read_if_labelled(root: Path) -> list[UserImage]:
    """The images, if the folders alone make a labelled suite. Otherwise none."""
    try:
        domains = group_by(read_folders(root), lambda image: image.domain)
        with reworded(lambda _: None):
            map_classes(domains, ())
    except InputError:
        return []
    return [image for own in domains.values() for image in own] if len(domains) > 1 else []


def if_agreeing(listed: Sequence[UserImage], in_folders: Sequence[UserImage]) -> list[UserImage]:
    """The listed images with their folders' labels, or none if the two disagree.

    They agree if labels and class folders match one to one. Files that leave images out must
    also give a test split, or they may be only a note about some images.
    """
    folder_of = {image.path: image.label for image in in_folders}
    paths = {image.path for image in listed}
    is_whole = paths == folder_of.keys() or any(image.split == "test" for image in listed)
    if not (is_whole and paths <= folder_of.keys()):
        return []
    pairs = {(_key(i.label), _key(folder_of[i.path])) for i in listed if folder_of[i.path]}
    meant = dict(pairs)
    is_one_to_one = len(pairs) == len(meant) == len(set(meant.values()))
    if not is_one_to_one or meant.keys() != {_key(image.label) for image in listed if image.label}:
        return []
    # A domain without class folders, such as VisDA's `test`, takes the names from the others.
    spelled = {_key(label): label for label in folder_of.values()}
    names = {label: spelled[folder] for label, folder in meant.items()}
    return [replace(i, label=folder_of[i.path] or names.get(_key(i.label))) for i in listed]


def _key(label: str | None) -> str:
    return class_key(label or "")
