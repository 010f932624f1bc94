"""One image of the user's, as a folder, a list or a table describes it."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.suite import Split

# What annotation tools call the images without a label: `_unlabeled`, `Unlabeled`, `no_label`.
NO_CLASS = re.compile(r"(un|no_?|not_)(labels?|labell?ed|annotated)(_images|_data)?")


@dataclass(frozen=True, slots=True)
class UserImage:
    path: Path
    domain: str
    label: str | None
    split: Split = "train"
    listing: Path | None = None  # the list or table that names it
    line: str = ""  # its place there, such as `line 7`

    @property
    def where(self) -> str:
        """The image's file, or its line in a list, for an error message."""
        return f"{self.listing}, {self.line}" if self.listing else str(self.path)


def as_label(name: str) -> str | None:
    """The name of a folder or a class, or None if it says that its images have no label."""
    return None if NO_CLASS.fullmatch(plain_name(name)) else name


def plain_name(text: str) -> str:
    """A name that is safe in a task and a shell: `Real World` is `real_world`."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
