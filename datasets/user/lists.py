"""The user's images as list files, with a line `path label` an image.

`amazon.txt` lists a domain and `amazon_test.txt` its test split. Where a list's name gives no
domain (`train.txt`, or a list that is given alone), each path's first folder does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from dabench.datasets.user.entries import SPLITS, Entry, plain_name
from dabench.datasets.user.text import locate, names_an_image, plain_number, read_text
from dabench.errors import InputError

LABELLED = re.compile(r"(.+?)[\s,;]+(-?\d+)(?:\.0+)?")
NAMED = re.compile(r"(.+\.\w+[\"']?)[\s,;]+(.+)")
ENDINGS = SPLITS | {"all": SPLITS["train"]}  # TLlib has `photo_all.txt` beside its parts
SEVERAL_NUMBERS = re.compile(r"[\d.-]+(?:[\s,;]+[\d.-]+)+")


def is_list(file: Path) -> bool:
    lines = [text for _, text in _lines(file)] if file.suffix.lower() == ".txt" else []
    return 2 * sum(_parse(text) is not None for text in lines) > len(lines)


def read_lists(files: Sequence[Path]) -> tuple[list[Entry], list[str]]:
    """The entries and, where folders give numbered classes their names, those names in order."""
    lists = {file: list(_read_list(file, alone=len(files) == 1)) for file in files}
    entries = [entry for listed in lists.values() for entry in listed]
    if not _are_numbered(entries):
        return entries, []
    folders = {file: _numbered_folders(listed) for file, listed in lists.items()}
    as_typed = set().union(*folders.values())
    from_zero = set().union(*map(_from_zero, folders.values()))
    for pairs in (as_typed, from_zero):
        if _one_to_one(pairs):
            named = [replace(e, label=e.label and e.path.parent.name) for e in entries]
            return named, [folder for _, folder in sorted(pairs)]
    if all(map(_one_to_one, folders.values())):
        _refuse_two_numbers(folders)
    _refuse_two_starts(folders)
    return entries, []


def _are_numbered(entries: list[Entry]) -> bool:
    """A word among numbers is a slip, not one more class."""
    words = [entry for entry in entries if entry.label and not entry.label.isdecimal()]
    if words and 2 * len(words) < sum(entry.label is not None for entry in entries):
        raise InputError(
            f"{words[0].line} has the label '{words[0].label}', and the other labels are numbers."
        )
    return not words


def _read_list(file: Path, alone: bool) -> Iterator[Entry]:
    words = [word for word in plain_name(file.stem).split("_") if word != "list"]
    split = ENDINGS[words.pop()] if words and words[-1] in ENDINGS else "train"
    domain = "" if alone else "_".join(words)
    folders = (file.parent, file.parent.parent, file.with_suffix(""), file.parent / domain)
    lines = list(_lines(file))
    depth = 0 if domain else _depth_of_domains([text for _, text in lines])
    for index, (number, text) in enumerate(lines):
        line = f"{file}, line {number}"
        if (parsed := _parse(text)) is None:
            if index == 0 and "." not in text:  # a header
                continue
            raise InputError(f"{line} is not an image's path and its label: {text[:200]}")
        typed, label = parsed
        if label and SEVERAL_NUMBERS.fullmatch(label):
            raise InputError(f"{line} has several labels, '{label}'. Keep one.")
        path, owner = locate(typed, folders), domain or _parts(typed)[depth]
        yield Entry(path, owner, None if label == "-1" else label, split, line)


def _depth_of_domains(lines: list[str]) -> int:
    """The first level, or for paths that start at `/`, `~` or `..`, the first where they differ."""
    folders = [_parts(parsed[0])[:-1] for parsed in map(_parse, lines) if parsed]
    shared = list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
    return len(shared) if shared and shared[0][0] in ("/", "~", "..") else 0


def _parts(typed: str) -> tuple[str, ...]:
    return Path(typed.replace("\\", "/")).parts


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        if (text := line.strip()) and not text.startswith("#"):
            yield number, text


def _parse(text: str) -> tuple[str, str | None] | None:
    """The last field is the label, so a path may hold spaces."""
    matches = (pattern.fullmatch(text) for pattern in (LABELLED, NAMED))
    for path, label in [(text, None), *((match[1], match[2]) for match in matches if match)]:
        if names_an_image(path := path.strip("\"'")):
            return path, label and plain_number(label)
    return None


def _numbered_folders(entries: list[Entry]) -> set[tuple[int, str]]:
    return {(int(entry.label), entry.path.parent.name) for entry in entries if entry.label}


def _from_zero(pairs: set[tuple[int, str]]) -> set[tuple[int, str]]:
    starts_at_one = bool(pairs) and min(pairs)[0] == 1
    return {(number - starts_at_one, folder) for number, folder in pairs}


def _one_to_one(pairs: set[tuple[int, str]]) -> bool:
    return len(pairs) == len({n for n, _ in pairs}) == len({folder for _, folder in pairs})


def _refuse_two_numbers(folders: dict[Path, set[tuple[int, str]]]) -> None:
    seen: dict[str, tuple[int, Path]] = {}
    for file, pairs in folders.items():
        for number, folder in sorted(pairs):
            other_number, other_file = seen.setdefault(folder, (number, file))
            if other_number != number:
                raise InputError(
                    f"The images in '{folder}' have the label {other_number} in {other_file}, and "
                    f"{number} in {file}. Number the classes alike in every list."
                )


def _refuse_two_starts(folders: dict[Path, set[tuple[int, str]]]) -> None:
    """With no class folders to go by, 0 to 9 beside 1 to 10 may or may not be the same classes."""
    files = {tuple(sorted({n for n, _ in pairs})): file for file, pairs in folders.items() if pairs}
    for numbers, file in files.items():
        shifted = tuple(range(1, len(numbers) + 1))
        if len(numbers) > 1 and numbers == tuple(range(len(numbers))) and shifted in files:
            raise InputError(
                f"Labels run from 0 to {numbers[-1]} in {file}, and from 1 to {shifted[-1]} in "
                f"{files[shifted]}. Number the classes alike, or if they do differ, name them."
            )
