"""The names that publishers and users give to the folders and lists of splits."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from dabench.datasets.suite import Split

# Each trial holds out its own validation images, so those of a data set join its training images.
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "val", "valid", "validation", "crossval"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# What may follow a split's name: `train_images`, `trainset`, `val2017`, `test_kfold`.
SUFFIX = r"(?:_?(?:images?|imgs?|data|set|split|list|kfold|20\d\d))*"
NAME = re.compile(rf"(?:(?P<domain>.+)_)?(?P<split>{'|'.join(SPLITS)}){SUFFIX}")
YEAR = re.compile(r"20\d\d")
# These words suggest a split, but not which one: `eval` may be a test or a validation split.
UNCLEAR = ("eval", "evaluation", "dev", "holdout", "heldout", "trainval")
# A split's word may end in a letter or a number, as in CycleGAN's `trainA`.
SPLIT_WORD = re.compile(rf"(?<![^_])({'|'.join([*SPLITS, *UNCLEAR])}){SUFFIX}(?=[ab]?\d*(?:_|$))")


def domain_and_split(name: str) -> tuple[str, Split | None]:
    """`("photo", "test")` for `photo_test_kfold`, and `("photo", None)` for `photo`."""
    if match := NAME.fullmatch(_plain(name)):
        return match["domain"] or "", SPLITS[match["split"]]
    return name, None


def domains_and_splits(names: Collection[str]) -> dict[str, tuple[str, Split | None]]:
    """As `domain_and_split`, but names that differ only by a year are domains of their own."""
    parsed = {name: domain_and_split(name) for name in names}
    undated = Counter(YEAR.sub("", name) for name in parsed)
    dated = {parsed[name][0] for name in parsed if undated[YEAR.sub("", name)] > 1}
    return {
        name: (name, None) if domain in dated and YEAR.search(name) else (domain, split)
        for name, (domain, split) in parsed.items()
    }


def split_words(name: str) -> list[str]:
    """The words in a name that suggest a split: `["test"]` for `test_ood`."""
    return SPLIT_WORD.findall(_plain(name))


def without_split_words(name: str) -> str:
    """`ink` for `ink_eval`, and `a` for `trainA`."""
    return "_".join(filter(None, SPLIT_WORD.sub("", _plain(name)).split("_")))


def split_named(name: str) -> Split | None:
    """The split, if the name says nothing else."""
    domain, split = domain_and_split(name)
    return None if domain else split


def split_folders(folders: Sequence[Path]) -> dict[Path, Split | None]:
    """Those of the folders that are splits. A folder maps to None if another repeats its images.

    JiGen's and Dassl's VLCS has `full`, which is `train` and `crossval` together.
    """
    splits: dict[Path, Split | None] = {f: s for f in folders if (s := split_named(f.name))}
    for full in (folder for folder in folders if folder.name.lower() == "full" and splits):
        splits = {folder: None if split == "train" else split for folder, split in splits.items()}
        splits[full] = "train"
    return splits


def _plain(name: str) -> str:
    return re.sub(r"[ -]", "_", name.lower())
