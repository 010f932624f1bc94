"""Lists number their classes. Where the images lie in class folders, those give the names."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from dabench.datasets.user.image import UserImage
from dabench.errors import InputError
from dabench.grouping import group_by

Pairs = set[tuple[int, str]]  # a label, and the name of a folder that has an image with that label


def name_classes(images: list[UserImage]) -> tuple[list[UserImage], list[str]]:
    """The images with their folders' names as labels, and those names in the order of the numbers.

    If numbers and folders do not match one to one, the images are unchanged and no name is given.
    """
    if not all(image.label.isdecimal() for image in images if image.label):
        return images, []
    lists = {
        file: {(int(image.label), image.path.parent.name) for image in own if image.label}
        for file, own in group_by(images, lambda image: image.listing).items()
    }
    as_typed = set().union(*lists.values())
    from_zero = set().union(*map(_from_zero, lists.values()))
    for pairs in (as_typed, from_zero):
        if _one_to_one(pairs):
            named = [replace(i, label=i.label and i.path.parent.name) for i in images]
            return named, [folder for _, folder in sorted(pairs)]
    if all(map(_one_to_one, lists.values())):
        _refuse_two_numbers(lists)
    _refuse_two_starts(lists)
    return images, []


def _from_zero(pairs: Pairs) -> Pairs:
    starts_at_one = bool(pairs) and min(pairs)[0] == 1
    return {(number - starts_at_one, folder) for number, folder in pairs}


def _one_to_one(pairs: Pairs) -> bool:
    return len(pairs) == len({n for n, _ in pairs}) == len({folder for _, folder in pairs})


def _refuse_two_numbers(lists: Mapping[Path | None, Pairs]) -> None:
    seen: dict[str, tuple[int, Path | None]] = {}
    for file, pairs in lists.items():
        for number, folder in sorted(pairs):
            other_number, other_file = seen.setdefault(folder, (number, file))
            if other_number != number:
                raise InputError(
                    f"The images in '{folder}' have the label {other_number} in {other_file}, and "
                    f"{number} in {file}. Number the classes alike in every list."
                )


def _refuse_two_starts(lists: Mapping[Path | None, Pairs]) -> None:
    """With no class folders to go by, 0 to 9 beside 1 to 10 may or may not be the same classes."""
    files = {tuple(sorted({n for n, _ in pairs})): file for file, pairs in lists.items() if pairs}
    for numbers, file in files.items():
        shifted = tuple(range(1, len(numbers) + 1))
        if len(numbers) > 1 and numbers == tuple(range(len(numbers))) and shifted in files:
            raise InputError(
                f"Labels run from 0 to {numbers[-1]} in {file}, and from 1 to {shifted[-1]} in "
                f"{files[shifted]}. Number the classes alike, or if they do differ, name them."
            )
