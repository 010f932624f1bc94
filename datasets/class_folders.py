"""The layout of most published photo sets: `<domain>/[images/]<class>/<image>`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dabench.datasets.files import Files, subfolders
from dabench.datasets.images import list_images
from dabench.datasets.suite import Example


def read_class_folders(files: Files, domain: str, classes: Sequence[str]) -> Iterator[Example]:
    return examples_in(find_domain_folder(files, domain, classes), classes)


def find_domain_folder(files: Files, domain: str, classes: Sequence[str]) -> Path:
    """Known by its classes too: PACS and DomainNet both have a `sketch`."""
    pattern = domain.replace("_", "[ _]")
    for folder in files.search(pattern, f"{pattern}/images"):
        if folder.is_dir() and _holds(folder, classes):
            return folder
    raise files.missing(f"folder '{domain}' with class folders such as '{classes[0]}'")


def _holds(folder: Path, classes: Sequence[str]) -> bool:
    """Some of the classes and nothing else, or most of them and little else."""
    names = {_plain(child.name) for child in subfolders(folder) if any(list_images(child))}
    known = len(names.intersection(map(_plain, classes)))
    return 0 < known == len(names) or 2 * known > max(len(names), len(classes))


def examples_in(folder: Path, classes: Sequence[str]) -> Iterator[Example]:
    """Labels come from the suite's class list, so a missing folder shifts none."""
    labels = {_plain(name): label for label, name in enumerate(classes)}
    for class_folder in subfolders(folder):
        if (label := labels.get(_plain(class_folder.name))) is not None:
            for path in list_images(class_folder):
                yield Example(path, label, name=str(path.relative_to(folder)))


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_")
