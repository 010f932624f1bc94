"""What lists and tables share: their text, and the paths in it."""

from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from dabench.datasets.images import SUFFIXES

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(file: Path) -> str:
    """Empty if the file is not text."""
    return str(from_bytes(file.read_bytes(), cp_isolation=ENCODINGS, threshold=1).best() or "")


def names_an_image(text: str) -> bool:
    return text.lower().endswith(SUFFIXES)


def locate(typed: str, folders: Sequence[Path]) -> Path:
    """The file in the first folder that has it. One that none has is later named as unreadable."""
    path = typed.replace("\\", "/")
    return next((f / path for f in folders if (f / path).exists()), folders[0] / path)
