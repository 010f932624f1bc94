"""The layout of most published photo sets: `<domain>/[images/][<split>/]<class>/<image>`."""

import filecmp
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path

from dabench.datasets.files.folders import is_clutter, some_of, subfolders
from dabench.datasets.files.search import Files
from dabench.datasets.formats.split_names import split_folders
from dabench.datasets.pictures.images import list_images
from dabench.datasets.suite import Example


def read_class_folders(
    files: Files,
    domain: str,
    classes: Sequence[str],
    other_names: Sequence[str] = (),
    numbered: bool = False,
) -> Iterator[Example]:
    """`other_names` are what other editions call the domain's folder.

    With `numbered`, a class folder may be named by the class's index. That is safe only where
    every edition numbers the classes alike.
    """
    folder = find_domain_folder(files, domain, classes, other_names, numbered)
    return examples_in(files, folder, classes, numbered)


def find_domain_folder(
    files: Files,
    domain: str,
    classes: Sequence[str],
    other_names: Sequence[str] = (),
    numbered: bool = False,
) -> Path:
    """The folder must hold the classes too: PACS and DomainNet both have a `sketch`."""
    names = [
        name.replace("_", between) for name in (domain, *other_names) for between in ("[ _-]", "")
    ]
    labels = _labels(classes, numbered)
    patterns = dict.fromkeys([*names, *(f"{name}/images" for name in names)])
    if found := files.choose(*patterns, fits=lambda p: p.is_dir() and bool(_parents(p, labels))):
        return found
    raise files.missing(f"folder '{domain}' with class folders such as '{classes[0]}'")


def examples_in(
    files: Files, folder: Path, classes: Sequence[str], numbered: bool = False
) -> Iterator[Example]:
    """Splits are pooled. Labels come from the suite's classes, so a missing folder shifts none."""
    labels = _labels(classes, numbered)
    parents = _parents(folder, labels) or [folder]
    class_folders = {
        child: labels[_plain(child.name)]
        for parent in parents
        for child in subfolders(parent)
        if _plain(child.name) in labels
    }
    _name_what_is_left_out(files, folder, {folder, *parents}, class_folders.keys())
    first_named: dict[tuple[int, Path], Path] = {}
    for class_folder, label in class_folders.items():
        for path in list_images(class_folder):
            if len(parents) > 1:  # in some editions, the test split repeats the other splits
                first = first_named.setdefault((label, path.relative_to(class_folder)), path)
                if first != path and filecmp.cmp(first, path, shallow=False):
                    continue
            yield Example(path, label, name=str(path.relative_to(folder)))


def _name_what_is_left_out(files: Files, folder: Path, parents: Set[Path], read: Set[Path]) -> None:
    others = {child for parent in parents for child in parent.iterdir()} - parents - read
    if left_out := [p for p in sorted(others) if not is_clutter(p.name) and any(list_images(p))]:
        files.warn(
            f"In {files.shown(folder)}, these hold images and are left out: "
            f"{some_of([path.relative_to(folder) for path in left_out])}. "
            "They are not among the suite's classes, or a folder `full` repeats them."
        )


def _parents(folder: Path, labels: Mapping[str, int]) -> list[Path]:
    """The folders that hold this domain's class folders: its splits, or the folder itself."""
    splits = [path for path, split in split_folders(subfolders(folder)).items() if split]
    if parents := [split for split in splits if _holds_classes(split, labels)]:
        return parents
    return [folder] if _holds_classes(folder, labels) else []


def _holds_classes(folder: Path, labels: Mapping[str, int]) -> bool:
    """Some of the classes and nothing else, or most of them and little else."""
    names = {_plain(child.name) for child in subfolders(folder) if any(list_images(child))}
    known, classes = len(names & labels.keys()), len(set(labels.values()))
    return 0 < known == len(names) or 2 * known > max(len(names), classes)


def _labels(classes: Sequence[str], numbered: bool) -> dict[str, int]:
    """The label for each name that a class folder may have."""
    numbers = {str(label): label for label in range(len(classes))} if numbered else {}
    return numbers | {_plain(name): label for label, name in enumerate(classes)}


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_")
