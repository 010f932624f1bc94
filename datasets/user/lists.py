"""The user's images as list files, with one line `path label` per image.

`amazon.txt` lists a domain and `amazon_test.txt` its test split. Where a list's name gives no
domain (`train.txt`, or a list that is given alone), each path's first folder does.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dabench.datasets.formats.split_names import domain_and_split, domains_and_splits
from dabench.datasets.user.image import UserImage, plain_name
from dabench.datasets.user.paths import locate_all, parts_of, shared_folders
from dabench.datasets.user.text import as_typed_number, names_an_image, read_text
from dabench.errors import InputError

LABELLED = re.compile(r"(.+?)[\s,;]+(-?\d+)(?:\.0+)?")
NAMED = re.compile(r"(.+\.\w+[\"']?)[\s,;]+(.+)")
SEVERAL_NUMBERS = re.compile(r"[\d.-]+(?:[\s,;]+[\d.-]+)+")


def is_list(file: Path) -> bool:
    lines = [text for _, text in _lines(file)] if file.suffix.lower() == ".txt" else []
    return 2 * sum(_parse(text) is not None for text in lines) > len(lines)


def read_lists(files: Sequence[Path], in_domain_folders: bool = False) -> list[UserImage]:
    images: list[UserImage] = []
    names = {file: _name_of(file) for file in files}
    parsed = domains_and_splits(names.values())
    for file in files:
        domain, split = domain_and_split(names[file]) if in_domain_folders else parsed[names[file]]
        if in_domain_folders:
            domain = file.parent.name
        elif len(files) == 1:
            domain = ""
        images += (
            UserImage(path, owner, label, split or "train", file, line)
            for path, owner, label, line in _read_list(file, domain)
        )
    _refuse_words_among_numbers(images)
    return images


def _name_of(file: Path) -> str:
    words = [word for word in plain_name(file.stem).split("_") if word != "list"]
    return re.sub(r"(^|_)all$", "", "_".join(words))  # TLlib has `photo_all.txt` beside its parts


def _read_list(file: Path, domain: str) -> Iterator[tuple[Path, str, str | None, str]]:
    """Per image: its file, its domain, its label and its line."""
    rows = list(_rows(file))
    typed = [path for path, _, _ in rows]
    folders = (file.parent, file.parent.parent, file.with_suffix(""), file.parent / domain)
    paths, are_foreign = locate_all(file, typed, [folders] * len(rows))
    # Where paths start outside this folder, the domain is the first level at which they differ.
    shared = [] if domain else shared_folders(typed)
    depth = len(shared) if are_foreign or shared[:1] in (["/"], ["~"], [".."]) else 0
    for path, (text, label, line) in zip(paths, rows, strict=True):
        yield path, domain or parts_of(text)[depth], label, line


def _rows(file: Path) -> Iterator[tuple[str, str | None, str]]:
    for index, (number, text) in enumerate(_lines(file)):
        where = f"{file}, line {number}"
        if (parsed := _parse(text)) is None:
            if index == 0 and "." not in text:  # a header
                continue
            raise InputError(f"{where} is not an image's path and its label: {text[:200]}")
        path, label = parsed
        if label and SEVERAL_NUMBERS.fullmatch(label):
            raise InputError(f"{where} has several labels, '{label}'. Keep one.")
        yield path, None if label == "-1" else label, f"line {number}"


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        if (text := line.strip()) and not text.startswith("#"):
            yield number, text


def _parse(text: str) -> tuple[str, str | None] | None:
    """The last field is the label, so a path may hold spaces."""
    matches = (pattern.fullmatch(text) for pattern in (LABELLED, NAMED))
    for path, label in [(text, None), *((match[1], match[2]) for match in matches if match)]:
        if names_an_image(path := path.strip("\"'")):
            return path, label and as_typed_number(label)
    return None


def _refuse_words_among_numbers(images: Sequence[UserImage]) -> None:
    """A word among numbers is a typing mistake, not one more class."""
    words = [image for image in images if image.label and not image.label.isdecimal()]
    if words and 2 * len(words) < sum(image.label is not None for image in images):
        raise InputError(
            f"{words[0].where} has the label '{words[0].label}', and the other labels are numbers."
        )
