"""What the user's PATH holds: its domains, their images and one class map."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.formats.split_names import split_words, without_split_words
from dabench.datasets.pictures.images import list_images
from dabench.datasets.user.classes import map_classes
from dabench.datasets.user.conflicts import settle
from dabench.datasets.user.folders import LAYOUT
from dabench.datasets.user.image import UserImage, plain_name
from dabench.datasets.user.layout import Described, read_path
from dabench.datasets.user.numbered import name_classes
from dabench.datasets.user.unread import unread_warnings
from dabench.errors import InputError
from dabench.grouping import group_by, grouped
from dabench.log import log


@dataclass(frozen=True)
class Survey:
    domains: dict[str, list[UserImage]]
    classes: list[str]
    indices: dict[str, int]  # the class index of each label as it was typed


def survey(
    path: Path, extracted: Path, skip_conflicting: bool, listed: Sequence[str] = ()
) -> Survey:
    """Images that lie inside Parquet files are written to the folder `extracted`.

    The `listed` classes are the suite's if no image has a label.
    """
    described = read_path(path, extracted)
    if listed and path.is_dir() and not described.images:  # a flat folder is one domain
        described = Described([UserImage(file, path.name, None) for file in list_images(path)])
    _refuse_lists_of_missing_files(described.images)
    for warning in unread_warnings(path, described.images) if path.is_dir() else ():
        log.warning(warning)
    images = settle(described.images, described.by_lists, skip_conflicting)
    images, order = name_classes(images) if described.by_lists else (images, [])
    domains = _by_domain(images)
    if listed and domains and not any(image.label for image in images):
        if len(listed) < 2:
            raise InputError("--classes must list two classes or more, one per line.")
        return Survey(domains, [*listed], {})
    if len(domains) < 2:
        found = f"only the domain {next(iter(domains))}" if domains else "no images"
        raise InputError(
            f"A suite needs two domains, and {path} has {found}. Give a folder laid out as "
            f"{LAYOUT}, a folder with a list file for each domain, or a CSV file. If no image has "
            "a label, name the classes with --classes."
        )
    for warning in _split_warnings(domains):
        log.warning(warning)
    has_a_source = any(all(i.label or i.split == "test" for i in own) for own in domains.values())
    for name, own in domains.items():
        _check_splits(name, own, has_a_source)
    classes, indices = map_classes(domains, order)
    odd = [name for name in classes if split_words(name) and not without_split_words(name)]
    if {name.lower() for name in odd} not in (set(), {"train"}, {"valid"}):  # either may be a class
        log.warning(
            f"These count as classes, but are named like splits: {', '.join(odd)}. If they are "
            "splits, lay the images out as PATH/<domain>/<split>/<class>."
        )
    return Survey(domains, classes, indices)


def _refuse_lists_of_missing_files(images: Iterable[UserImage]) -> None:
    """One message per list, because a line per missing image would hide the cause."""
    lines = [
        f"None of the {len(own):,} images in {listing} exists, such as {own[0].path}.\n"
        for listing, own in group_by(images, lambda image: image.listing).items()
        if listing and len(own) > 1 and not any(map(os.path.exists, (i.path for i in own)))
    ]
    if lines:
        raise InputError("".join(lines) + "Put such a file beside its images, or mend its paths.")


def _by_domain(images: Iterable[UserImage]) -> dict[str, list[UserImage]]:
    as_typed = group_by(images, lambda image: image.domain)
    spelled: dict[str, str] = {}
    for typed in as_typed:
        name = plain_name(typed)
        if name in ("", "rest"):
            raise InputError(f"A domain cannot be called '{typed}'. Rename it.")
        if spelled.setdefault(name, typed) != typed:
            raise InputError(f"'{spelled[name]}' and '{typed}' are one name. Rename one.")
    return {name: as_typed[spelled[name]] for name in sorted(spelled)}


def _split_warnings(domains: Iterable[str]) -> Iterator[str]:
    """Domains that are named like splits. They stay domains, as VisDA's are meant to."""
    alike = grouped(domains, without_split_words)
    # `train` beside `test_ood` looks like two splits too, but `train_station` alone does not.
    others = [names[0] for names in alike if len(names) == 1 and split_words(names[0])]
    for names in (*alike, others):
        if len({tuple(split_words(name)) for name in names}) > 1:
            yield (
                f"{', '.join(names)} count as different domains, but are named like splits. If "
                "they are splits of one domain, lay them out as PATH/<domain>/<split>/<class>."
            )


def _check_splits(name: str, images: Sequence[UserImage], has_a_source: bool) -> None:
    if all(image.split == "test" for image in images):
        raise InputError(f"The domain {name} has only test images. It needs some to train on.")
    labelled = {image.split for image in images if image.label}
    lacking = [image for image in images if not image.label and image.split in labelled]
    if not lacking:
        return
    first = next((image for image in lacking if image.split == "test"), lacking[0])
    if first.split == "test" or not has_a_source:
        raise InputError(
            f"{first.where} has no label, but other {first.split} images of {name} have. "
            "Label it, or give the images without labels a domain of their own. "
            "No class can have a name like `unlabelled` or `no_label`."
        )
    log.warning(
        f"{name} is partly labelled: some images ({len(lacking):,}) have no label, such as "
        f"{first.where}. So it can only be a target, and a grid trains on its labels."
    )
