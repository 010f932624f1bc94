"""One class map for all the domains of a user's suite."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dabench.datasets.user.image import UserImage
from dabench.datasets.user.text import plain_number
from dabench.errors import InputError
from dabench.log import log

INVISIBLE = re.compile(r"[\x00-\x1f\x7f\u200b\ufeff]")


def map_classes(
    domains: Mapping[str, Sequence[UserImage]], order: Sequence[str]
) -> tuple[list[str], dict[str, int]]:
    """The classes, in `order` or else sorted, and the index of each label as it was typed."""
    labels = {name: {i.label for i in images if i.label} for name, images in domains.items()}
    labels = {name: typed for name, typed in labels.items() if typed}
    if not labels:
        raise InputError(
            f"No image has a label in the domains {', '.join(list(domains)[:5])}. At least "
            "one domain needs classes, as in PATH/<domain>/<class>/<image>."
        )
    meant = _merge_spellings(domains)
    classes = list(dict.fromkeys(meant[label] for label in order or sorted(meant, key=_sort_key)))
    _check_overlap({name: {meant[label] for label in typed} for name, typed in labels.items()})
    indices = {name: index for index, name in enumerate(classes)}
    return classes, {label: indices[name] for label, name in meant.items()}


def _merge_spellings(domains: Mapping[str, Sequence[UserImage]]) -> dict[str, str]:
    """The class that each label means.

    `Alarm Clock` in one domain or split is `alarm_clock` in another. But `A` and `a` in the same
    split are two classes. So are `007` and `7`, if they name two folders that lie side by side.
    """
    spellings: dict[str, list[str]] = defaultdict(list)
    splits: dict[tuple[str, str], set[str]] = defaultdict(set)
    for name, images in domains.items():
        for label, split in sorted({(i.label, i.split) for i in images if i.label}):
            spellings[class_key(label)].append(label)
            splits[name, split].add(label)
    in_one_split = _spelled_twice(splits.values())
    numbers = {label for key in in_one_split if key.isdecimal() for label in spellings[key]}
    side_by_side = _spelled_twice(_class_folders(domains.values(), numbers))
    meant: dict[str, str] = {}
    for key, alike in spellings.items():
        apart = key in (side_by_side if key.isdecimal() else in_one_split)
        if key in in_one_split:
            outcome = "different classes" if apart else "one class"
            log.warning(f"These count as {outcome}: {', '.join(sorted(set(alike)))}.")
        meant |= {
            label: _tidy(label) if apart else plain_number(_tidy(alike[0])) for label in alike
        }
    return meant


def _spelled_twice(groups: Iterable[set[str]]) -> set[str]:
    """The keys that have two spellings within one group of labels."""
    counts = (Counter(map(class_key, set(map(_tidy, labels)))) for labels in groups)
    return {key for found in counts for key, count in found.items() if count > 1}


def _class_folders(domains: Iterable[Sequence[UserImage]], labels: set[str]) -> Iterable[set[str]]:
    """Per parent folder, those of the labels that name a class folder in it."""
    found: dict[Path, set[str]] = defaultdict(set)
    for image in (image for images in domains for image in images if image.label in labels):
        for folder in image.path.parents:
            if folder.name == image.label:
                found[folder.parent].add(folder.name)
    return found.values()


def _check_overlap(domains: dict[str, set[str]]) -> None:
    if len(everything := set().union(*domains.values())) == 1:
        raise InputError(f"There is only one class, '{everything.pop()}'. A suite needs two.")
    for name, own in domains.items():
        others = set().union(*(classes for other, classes in domains.items() if other != name))
        if others and not own & others:
            raise InputError(
                f"The domain {name} has no class in common with the others: it has "
                f"{', '.join(sorted(own)[:5])}, and they have {', '.join(sorted(others)[:5])}. "
                "If its images have no labels, put them in a folder `unlabelled` within it."
            )


def _tidy(label: str) -> str:
    """Without the spaces and invisible characters that spreadsheets and file systems add."""
    return " ".join(INVISIBLE.sub(" ", unicodedata.normalize("NFC", label)).split())


def class_key(label: str) -> str:
    """What all spellings of one class share."""
    text = unicodedata.normalize("NFKC", plain_number(_tidy(label))).casefold()
    return re.sub(r"(?<=\w)[ -](?=\w)", "_", text)


def _sort_key(label: str) -> tuple[float, str, str]:
    key = class_key(label)
    return (int(key) if key.isdecimal() else float("inf"), key, label)
