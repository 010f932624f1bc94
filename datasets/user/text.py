"""What lists and tables share: their text, and the paths and numbers in it."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from dabench.datasets.images import SUFFIXES

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
WHOLE_NUMBER = re.compile(r"-?\d{1,15}(?:[.,]0+)?|-?\d(?:[.,]\d+)?[eE]\+0\d")


def read_text(file: Path) -> str:
    """In the first encoding that fits, not the likeliest: paths are too unlike prose for that."""
    fitting = from_bytes(file.read_bytes(), cp_isolation=ENCODINGS, threshold=math.inf)
    return str(min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=""))


def plain_number(label: str) -> str:
    """`3` for `03`, `3.0` or `3.00E+00`, as spreadsheets and NumPy write it. Other text stays."""
    if WHOLE_NUMBER.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return label


def names_an_image(text: str) -> bool:
    return text.lower().endswith(SUFFIXES)


def locate(typed: str, folders: Sequence[Path]) -> Path:
    """The file in the first folder that has it. One that none has is later named as unreadable."""
    path = typed.replace("\\", "/")
    if path.startswith("~/"):
        path = str(Path(path).expanduser())
    # macOS keeps an accent apart from its letter, and other systems do not.
    forms = dict.fromkeys([path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))])
    candidates = (folder / form for folder in folders for form in forms)
    return next(filter(os.path.exists, candidates), folders[0] / path)
