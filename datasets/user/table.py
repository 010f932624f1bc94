"""The user's images as a CSV file with the columns path, label, domain and, if wanted, split."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dabench.datasets.user.entries import SPLITS, Entry, plain_name
from dabench.datasets.user.text import locate, names_an_image, plain_number, read_text
from dabench.errors import InputError

SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # lines: a title and notes may come first
COLUMNS = {
    "path": (
        "path",
        "file_path",
        "filepath",
        "image_path",
        "file",
        "filename",
        "file_name",
        "image",
    ),
    "label": ("label", "class", "class_name", "category"),
    "domain": ("domain",),
    "split": ("split",),
}
REQUIRED = {"path", "label", "domain"}
NO_LABEL = {"", "-", "-1", "?", "na", "n/a", "#n/a", "nan", "null", "\\n"}
FAILED_FORMULA = re.compile(r"#(DIV/0|NULL|NUM|REF|SPILL|VALUE)!|#NAME\?")


def is_table(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and _find_header(read_text(file)) is not None


def read_table(file: Path) -> list[Entry]:
    entries = list(_entries(file))
    counts = Counter(entry.label for entry in entries if entry.label)
    words = {label for label in counts if not label.isdecimal()}
    # Digits may well have a class `blank` beside them, but hardly one of a single image.
    if len(counts) > 2 * len(words) and (slips := {word for word in words if counts[word] == 1}):
        slip = next(entry for entry in entries if entry.label in slips)
        raise InputError(f"{slip.line} alone has the label '{slip.label}', among numbered classes.")
    return entries


def _entries(file: Path) -> Iterator[Entry]:
    text = read_text(file)
    if (found := _find_header(text)) is None:
        raise InputError(f"{file} has no header line with the columns path, label and domain.")
    delimiter, header = found
    columns = _columns(header)
    if twice := [name for name, i in columns.items() if header.count(header[i]) > 1]:
        raise InputError(f"{file} has two '{twice[0]}' columns. Remove or rename one.")
    started = False
    for line, row in _rows(text, delimiter, file):
        if list(map(plain_name, row)) == header:  # again, where files were joined
            started = True
        elif started and any(row) and not _is_comment(row):
            if any(row[len(header) :]):
                raise InputError(
                    f"{line} has more fields than the header. Put quotes around a value that "
                    f"holds '{delimiter}'."
                )
            row += [""] * len(header)
            yield _entry({name: row[index] for name, index in columns.items()}, file, line)


def _entry(cells: dict[str, str], file: Path, line: str) -> Entry:
    path, label, domain = cells["path"], plain_number(cells["label"]), cells["domain"]
    split = cells.get("split") or "train"
    if not names_an_image(path):
        raise InputError(f"{line}: the path '{path}' does not name an image file.")
    if not plain_name(domain):
        raise InputError(f"{line} has no domain.")
    if failed := next(filter(FAILED_FORMULA.fullmatch, (label, domain)), None):
        raise InputError(f"{line} holds a spreadsheet's error, {failed}.")
    if split.lower() not in SPLITS:
        raise InputError(f"{line}: the split is '{split}', not train, val or test.")
    return Entry(
        locate(path, (file.parent, file.parent / domain, file.parent.parent)),
        plain_name(domain),
        None if label.lower() in NO_LABEL else label,
        SPLITS[split.lower()],
        line,
    )


def _find_header(text: str) -> tuple[str, list[str]] | None:
    for line in islice(io.StringIO(text, newline=None), HEADER_WITHIN):
        for delimiter in DELIMITERS:
            header = list(map(plain_name, line.split(delimiter)))
            if _columns(header).keys() >= REQUIRED:
                return delimiter, header
    return None


def _columns(header: list[str]) -> dict[str, int]:
    """Where several names fit a column, the first in `COLUMNS` wins."""
    return {
        column: header.index(name)
        for column, names in COLUMNS.items()
        for name in reversed(names)
        if name in header
    }


def _rows(text: str, delimiter: str, file: Path) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for row in reader:
            yield f"{file}, line {start}", [cell.strip() for cell in row]
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {start}: {error}. Is a quote left open?") from error


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not any(map(names_an_image, row))
