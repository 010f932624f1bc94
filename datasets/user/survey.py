"""What the user's PATH holds: its domains, their images and one class map."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.files import is_clutter, subfolders
from dabench.datasets.user import table
from dabench.datasets.user.classes import map_classes
from dabench.datasets.user.entries import Entry, plain_name
from dabench.datasets.user.folders import LAYOUT, read_folders
from dabench.datasets.user.lists import is_list, read_lists
from dabench.errors import InputError

LIST_FOLDERS = ("image_list", "lists", "txt")


@dataclass(frozen=True)
class Survey:
    domains: dict[str, list[Entry]]
    classes: list[str]
    indices: dict[str, int]  # of each label as it was typed


def survey(path: Path, warn: Callable[[str], None]) -> Survey:
    entries, order = _read(path, warn)
    domains = _by_domain(entries)
    if len(domains) < 2:
        found = f"only the domain {next(iter(domains))}" if domains else "no images"
        raise InputError(
            f"A suite needs two domains, and {path} has {found}. Give a folder laid out as "
            f"{LAYOUT}, a folder with a list file for each domain, or a CSV file."
        )
    for name, listed in domains.items():
        _check_splits(name, listed)
    return Survey(domains, *map_classes(domains, order, warn))


def _read(path: Path, warn: Callable[[str], None]) -> tuple[list[Entry], list[str]]:
    if path.is_file():
        if path.suffix.lower() in table.SUFFIXES:
            return table.read_table(path), []
        if path.suffix.lower() == ".txt":
            return read_lists([path])
        raise InputError(f"{path} is not a folder, an archive, a .csv table or a .txt list.")
    folders = [path, *(folder for folder in subfolders(path) if folder.name in LIST_FOLDERS)]
    files = [
        f for d in folders for f in sorted(d.iterdir()) if f.is_file() and not is_clutter(f.name)
    ]
    tables, lists = list(filter(table.is_table, files)), list(filter(is_list, files))
    if len(tables) > 1:
        raise InputError(f"{tables[0]} and {tables[1]} both list images. Give the one to use.")
    if tables:
        warn(f"The images are those that {tables[0]} lists.")
        return table.read_table(tables[0]), []
    entries, order = read_lists(lists)
    # Less than this is a stray note about some images, not a description of the suite.
    if len({entry.domain for entry in entries}) > 1 and any(entry.label for entry in entries):
        warn(f"The images are those listed in {', '.join(file.name for file in lists)}.")
        return entries, order
    return list(read_folders(path, warn)), []


def _by_domain(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    domains: dict[str, dict[Path, Entry]] = defaultdict(dict)
    spelled: dict[str, str] = {}
    for entry in entries:
        name = plain_name(entry.domain)
        if name in ("", "rest"):
            raise InputError(f"A domain cannot be called '{entry.domain}'. Rename it.")
        if spelled.setdefault(name, entry.domain) != entry.domain:
            raise InputError(f"'{spelled[name]}' and '{entry.domain}' are one name. Rename one.")
        first = domains[name].setdefault(entry.path, entry)
        if (first.label, first.split) != (entry.label, entry.split):
            raise InputError(
                f"{entry.path} is listed with two labels or splits: {first.line} and {entry.line}."
            )
    return {name: list(domains[name].values()) for name in sorted(domains)}


def _check_splits(name: str, entries: list[Entry]) -> None:
    if all(entry.split == "test" for entry in entries):
        raise InputError(f"The domain {name} has only test images. It needs some to train on.")
    labelled = {entry.split for entry in entries if entry.label}
    for entry in entries:
        if not entry.label and entry.split in labelled:
            raise InputError(
                f"{entry.line or entry.path} has no label, but other {entry.split} images of "
                f"{name} have. Label it, or give the images without labels a domain of their own."
            )
