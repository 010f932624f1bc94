"""The user's images as `PATH/<domain>/[images/][train/ or test/]<class>/<image>`."""

from collections.abc import Iterator
from pathlib import Path

from dabench.datasets.files.folders import subfolders
from dabench.datasets.formats.split_names import split_folders, split_words, without_split_words
from dabench.datasets.pictures.images import list_images
from dabench.datasets.suite import Split
from dabench.datasets.user.image import UserImage, as_label
from dabench.errors import InputError

LAYOUT = "PATH/<domain>/<class>/<image>"


def read_folders(root: Path) -> Iterator[UserImage]:
    top = _top_folders(root)
    if has_splits_above_domains(root):
        for folder, split in split_folders(top).items():
            if split:
                for domain in with_images(folder):
                    yield from _read(domain, domain.name, split)
        return
    for domain in top:
        yield from _read(domain, domain.name, "train")


def has_splits_above_domains(root: Path) -> bool:
    """True for `train/<domain>/<class>`, and false for domains that are called train and test."""
    top = _top_folders(root)
    if len(split_folders(top)) < len(top):
        return False
    return any(_is_extra_level(inner) for inner in map(with_images, top) if inner)


def with_images(folder: Path) -> list[Path]:
    """The subfolders that have an image at any depth."""
    return [child for child in subfolders(folder) if any(list_images(child))]


def _top_folders(root: Path) -> list[Path]:
    top = with_images(root)
    while len(top) == 1 and any(map(with_images, inner := with_images(top[0]))):
        top = inner  # the folder only wraps the domains
    return top


def _read(folder: Path, domain: str, split: Split) -> Iterator[UserImage]:
    children = with_images(folder)
    names, splits = [child.name.lower() for child in children], split_folders(children)
    if not children:
        yield from (UserImage(path, domain, None, split) for path in list_images(folder))
    elif names == ["images"]:
        yield from _read(children[0], domain, split)
    elif len(splits) == len(children):  # all must be splits: `train` is also a class of vehicle
        for child, own_split in splits.items():
            if own_split:
                yield from _read(child, domain, own_split)
    elif len(names) > 1 and not any(map(without_split_words, names)):
        raise InputError(
            f"{folder} holds {', '.join(child.name for child in children)}, which are named like "
            "splits, not classes. Call the splits train, val and test, with class folders in each."
        )
    elif (
        "images" in names
        or sum(child.name.lower() != "full" for child in splits) > 1
        or _has_split_among_classes(children)
    ):
        raise InputError(
            f"{folder} holds {', '.join(child.name for child in children)}, which mixes levels "
            f"with classes. Move the other folders out, or give a CSV file."
        )
    elif _is_extra_level(children):
        raise InputError(
            f"The folders in {folder} hold other folders and no images, so they do not look like "
            f"classes. The layout is {LAYOUT}; for any other, give a CSV file."
        )
    else:
        for child in children:
            label = as_label(child.name)
            yield from (UserImage(path, domain, label, split) for path in list_images(child))


def _has_split_among_classes(folders: list[Path]) -> bool:
    """True for `cat`, `dog` and `test/cat`, and false for `bus` and `train/steam`."""
    classes = {folder.name for folder in folders if not split_words(folder.name)}
    splits = (folder for folder in folders if not without_split_words(folder.name))
    return any(inner.name in classes for split in splits for inner in with_images(split))


def _images_directly_in(folder: Path) -> Iterator[Path]:
    for path in list_images(folder):  # the shallowest come first
        if path.parent != folder:
            return
        yield path


def _is_extra_level(folders: list[Path]) -> bool:
    """Folders that hold only subfolders, and share several of them, are unlikely to be classes."""
    if any(any(_images_directly_in(folder)) for folder in folders):
        return False
    inner = [{child.name for child in with_images(folder)} for folder in folders]
    return len(set.intersection(*inner)) > 1
