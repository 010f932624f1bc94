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
    for match in files.search(domain.replace("_", "[ _]")):
        for folder in (match, match / "images"):
            names = [path.name for path in subfolders(folder)] if folder.is_dir() else []
            if _mostly_classes(names, classes):
                return folder
    raise files.missing(f"folder '{domain}' with class folders such as '{classes[0]}'")


def _mostly_classes(names: Sequence[str], classes: Sequence[str]) -> bool:
    known = set(map(_plain, classes))
    return 2 * sum(_plain(name) in known for name in names) > len(names)


def examples_in(folder: Path, classes: Sequence[str]) -> Iterator[Example]:
    """Labels come from the suite's class list, so a missing folder shifts none."""
    labels = {_plain(name): label for label, name in enumerate(classes)}
    for class_folder in subfolders(folder):
        if (label := labels.get(_plain(class_folder.name))) is not None:
            for path in list_images(class_folder):
                yield Example(path, label, name=str(path.relative_to(folder)))


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_")
