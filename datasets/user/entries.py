"""One image of the user's, as a folder, a list or a table describes it."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.suite import Split

# Trials hold out validation images themselves, so the user's join the training images.
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "val", "valid", "validation"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    domain: str
    label: str | None
    split: Split = "train"
    line: str = ""  # where it was listed, for messages


def plain_name(text: str) -> str:
    """A name that is safe in a task and a shell: `Real World` is `real_world`."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
