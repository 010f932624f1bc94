"""Lists and tables that say two things about one image."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from dabench.datasets.user.image import UserImage
from dabench.datasets.user.text import plain_number
from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.log import log

MOST_AT_ODDS = 0.2  # if a larger share of lines disagrees with its folders, they are not classes


def settle(images: Sequence[UserImage], check_folders: bool, skip: bool) -> list[UserImage]:
    """Each image once per domain. Conflicts are an error, or with `skip` their images are left out.

    With `check_folders`, a label that differs from the rest of its class folder is a conflict too.
    """
    mentions = grouped(images, lambda image: (image.domain, image.path))
    repeats = _lists_within_lists(mentions)
    settled, conflicts = [], []
    for same in mentions:
        # A list that repeats all of another list says nothing about the splits of those images.
        deciding = [a for a in same if not any(_pair(a, b) in repeats for b in same)] or same
        labels = {image.label and plain_number(image.label) for image in same}
        if len(labels) == len({image.split for image in deciding}) == 1:
            settled.append(deciding[0])
        else:
            lines = " and ".join(image.where for image in same)
            conflicts.append(f"{same[0].path} is listed with two labels or splits: {lines}.")
    for _, whole, part in sorted(repeats):
        log.warning(f"{whole} repeats the images of {part}, which decides their split.")
    at_odds = dict(_at_odds_with_folders(settled)) if check_folders else {}
    conflicts += at_odds.values()
    if conflicts and not skip:
        lines = "".join(f"  {line}\n" for line in conflicts)
        raise InputError(
            f"These lines conflict:\n{lines}Mend them ({len(conflicts):,} in all), or pass "
            "--skip-conflicting to leave their images out."
            + " To keep labels that differ from their folders, give a CSV file."
            * bool(at_odds)
        )
    for line in conflicts:
        log.warning(f"Skipped: {line}")
    return [image for image in settled if image not in at_odds] if at_odds else settled


def _pair(a: UserImage, b: UserImage) -> tuple[str, str, str]:
    return a.domain, str(a.listing), str(b.listing)


def _lists_within_lists(mentions: Iterable[list[UserImage]]) -> set[tuple[str, str, str]]:
    """Per domain, each list that has every image of a list of another split, and that other list.

    Of two lists with the same images, the test list counts as the one that repeats the other.
    """
    sizes: Counter[tuple[str, str]] = Counter()
    shared: Counter[tuple[str, str, str]] = Counter()
    is_test = {}
    for same in mentions:
        sizes.update({(image.domain, str(image.listing)) for image in same})
        if len(same) > 1:
            shared.update({_pair(a, b) for a in same for b in same if a.split != b.split})
            is_test.update({str(image.listing): image.split == "test" for image in same})
    return {
        (domain, whole, part)
        for (domain, whole, part), count in shared.items()
        if count == sizes[domain, part]
        and (sizes[domain, whole], is_test[whole]) > (count, is_test[part])
    }


def _at_odds_with_folders(images: Sequence[UserImage]) -> Iterator[tuple[UserImage, str]]:
    """Each image whose label differs from the rest of its class folder, and a line that says so."""
    labelled = [image for image in images if image.label]
    overall = Counter(map(_folder_and_label, labelled))
    for own in grouped(labelled, lambda image: image.domain):
        usual = _usual_labels(Counter(map(_folder_and_label, own)), overall)
        odd = [image for image in own if _folder_and_label(image) not in usual.items()]
        # A list in which every line differs has a numbering of its own, which is handled later.
        lines, odd_lines = (Counter(image.listing for image in some) for some in (own, odd))
        odd = [image for image in odd if not 1 < lines[image.listing] == odd_lines[image.listing]]
        are_classes = 1 < len(usual) == len(set(usual.values()))
        if are_classes and len(odd) <= MOST_AT_ODDS * len(own):
            for image in odd:
                folder = image.path.parent.name
                rest = f"the rest of the folder '{folder}' has {usual[folder]}"
                yield image, f"{image.where} has the label {image.label}, and {rest}."


def _folder_and_label(image: UserImage) -> tuple[str, str]:
    return image.path.parent.name, plain_number(image.label or "")


def _usual_labels(
    counts: Mapping[tuple[str, str], int], overall: Mapping[tuple[str, str], int]
) -> dict[str, str]:
    """Each folder's most common label. The other domains break a tie."""
    return dict(sorted(counts, key=lambda pair: (counts[pair], overall[pair])))
