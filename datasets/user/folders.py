"""The user's images as `PATH/<domain>/[images/][train/ or test/]<class>/<image>`."""

from collections.abc import Callable, Iterator
from pathlib import Path

from dabench.datasets.files import files_under, subfolders
from dabench.datasets.images import list_images
from dabench.datasets.suite import Split
from dabench.datasets.user.entries import SPLITS, Entry
from dabench.errors import InputError

NO_CLASS = ("unlabelled", "unlabeled")
UNSUPPORTED = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
    *(".dcm", ".exr", ".jxl", ".nii", ".nii.gz", ".psd", ".svg"),
)
LAYOUT = "PATH/<domain>/<class>/<image>"


def read_folders(root: Path, warn: Callable[[str], None]) -> Iterator[Entry]:
    domains = _with_images(root)
    while len(domains) == 1 and any(map(_with_images, inner := _with_images(domains[0]))):
        domains = inner  # a folder that only wraps the domains
    if others := list(files_under(root, UNSUPPORTED)):
        warn(f"Files such as {others[0]} are left out ({len(others):,}). Convert them to PNG.")
    if all(folder.name.lower() in SPLITS for folder in domains) and _hold_domains(domains):
        for split in domains:
            for domain in _with_images(split):
                yield from _read(domain, domain.name, SPLITS[split.name.lower()], warn)
        return
    for domain in domains:
        yield from _read(domain, domain.name, "train", warn)


def _hold_domains(splits: list[Path]) -> bool:
    """`train/<domain>/<class>`, as against domains that are called train and test."""
    return any(_is_extra_level(inner) for inner in map(_with_images, splits) if inner)


def _read(folder: Path, domain: str, split: Split, warn: Callable[[str], None]) -> Iterator[Entry]:
    children = _with_images(folder)
    names = [child.name.lower() for child in children]
    if not children:
        yield from (Entry(path, domain, None, split) for path in list_images(folder))
        return
    if loose := list(_images_directly_in(folder)):
        warn(f"{len(loose)} images lie beside class folders and are left out, such as {loose[0]}.")
    # All the names must be splits: `train` is also a class of vehicle.
    if names == ["images"] or all(name in SPLITS for name in names):
        for child, name in zip(children, names, strict=True):
            yield from _read(child, domain, SPLITS.get(name, split), warn)
        return
    if "images" in names or len(SPLITS.keys() & names) > 1:
        raise InputError(
            f"{folder} holds {', '.join(child.name for child in children)}, which mixes levels "
            f"with classes. Move the other folders out, or give a CSV file."
        )
    if _is_extra_level(children):
        raise InputError(
            f"The folders in {folder} hold other folders and no images, so they do not look like "
            f"classes. The layout is {LAYOUT}; for any other, give a CSV file."
        )
    for child, name in zip(children, names, strict=True):
        label = None if name in NO_CLASS else child.name
        yield from (Entry(path, domain, label, split) for path in list_images(child))


def _with_images(folder: Path) -> list[Path]:
    return [child for child in subfolders(folder) if any(list_images(child))]


def _images_directly_in(folder: Path) -> Iterator[Path]:
    for path in list_images(folder):  # the shallowest come first
        if path.parent != folder:
            return
        yield path


def _is_extra_level(folders: list[Path]) -> bool:
    """Classes may sort their images into folders, but then hardly all into the same ones."""
    if any(any(_images_directly_in(folder)) for folder in folders):
        return False
    inner = [{child.name for child in _with_images(folder)} for folder in folders]
    return len(set.intersection(*inner)) > 1
