"""What lists and tables share: their text, and the numbers in it."""

import re
from pathlib import Path

from bs4 import UnicodeDammit

from dabench.datasets.pictures.images import SUFFIXES

WHOLE_NUMBER = re.compile(r"-?\d{1,15}(?:[.,]0+)?|-?\d(?:[.,]\d+)?[eE]\+0\d")


def read_text(file: Path) -> str:
    """A byte-order mark decides, or else the first encoding that fits."""
    return UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def plain_number(label: str) -> str:
    """`3` for `03`, `3.0` or `3.00E+00`, as spreadsheets and NumPy write it. Other text stays."""
    if WHOLE_NUMBER.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return label


def as_typed_number(label: str) -> str:
    """As `plain_number`, but `007` stays: beside a `7` in one domain, it is another class."""
    return label if label.isdecimal() else plain_number(label)


def names_an_image(text: str) -> bool:
    return text.lower().endswith(SUFFIXES)
