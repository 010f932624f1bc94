"""Files that lie in two domains or splits, where a score would count what was trained on."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from dabench.datasets.store.integrity import file_digest
from dabench.datasets.user.image import UserImage
from dabench.grouping import group_by


class Copy(NamedTuple):
    domain: str
    split: str
    path: Path

    @property
    def place(self) -> str:
        return self.domain if self.split == "train" else f"the test split of {self.domain}"


def find_copies(domains: Mapping[str, Sequence[UserImage]]) -> list[list[Copy]]:
    """Each group of files that have the same content and lie in several places."""
    files = [Copy(name, i.split, i.path) for name, images in domains.items() for i in images]
    return [
        copies
        for same_size in _in_several_places(files, lambda path: path.stat().st_size)
        for copies in _in_several_places(same_size, file_digest)
    ]


def copy_warnings(groups: Iterable[list[Copy]]) -> Iterator[str]:
    alike = group_by(groups, lambda copies: " and in ".join(dict.fromkeys(c.place for c in copies)))
    for places, own in alike.items():
        yield (
            f"Some images ({len(own):,}) are in {places}, such as {own[0][0].path}. "
            "No score counts an image that a source holds."
        )


def shared_files(groups: Iterable[list[Copy]]) -> dict[str, dict[str, list[Path]]]:
    """Per target domain, those of its images that each other domain has in its training split."""
    shared: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for copies in groups:
        trained_on = sorted({copy.domain for copy in copies if copy.split == "train"})
        for copy, source in product(copies, trained_on):
            if source != copy.domain:
                shared[copy.domain][source].append(copy.path)
    return shared


def _in_several_places(files: Iterable[Copy], key: Callable[[Path], Hashable]) -> list[list[Copy]]:
    groups = defaultdict(list)
    for file in files:
        with suppress(OSError):  # an unreadable file is reported when it is decoded
            groups[key(file.path)].append(file)
    return [group for group in groups.values() if len({file.place for file in group}) > 1]
