"""Files that lie in two domains or splits, where a score would count what was trained on."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dabench.datasets.user.entries import Entry

Placed = tuple[str, Path]  # a domain's split, and a file in it


def copy_warnings(domains: Mapping[str, Sequence[Entry]]) -> Iterator[str]:
    files = [
        (name if entry.split == "train" else f"the test split of {name}", entry.path)
        for name, entries in domains.items()
        for entry in entries
    ]
    counts: Counter[str] = Counter()
    examples = {}
    for same_size in _in_several_places(files, lambda path: path.stat().st_size):
        for copies in _in_several_places(same_size, _digest):
            places = " and in ".join(dict.fromkeys(place for place, _ in copies))
            counts[places] += 1
            examples[places] = copies[0][1]
    for places, count in counts.items():
        yield (
            f"Some images ({count:,}) are in {places}, such as {examples[places]}. "
            "Scores will be too high where they are trained on too."
        )


def _in_several_places(
    files: Iterable[Placed], key: Callable[[Path], Hashable]
) -> list[list[Placed]]:
    groups = defaultdict(list)
    for place, path in files:
        with suppress(OSError):  # staging names the unreadable
            groups[key(path)].append((place, path))
    return [group for group in groups.values() if len({place for place, _ in group}) > 1]


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
