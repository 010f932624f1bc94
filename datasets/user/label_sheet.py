"""The CSV file in which a user labels some target images, however a spreadsheet saves it."""

import unicodedata
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from dabench.datasets.loading.label_sets import UNKNOWN
from dabench.datasets.store.manifest import some_classes
from dabench.datasets.user.classes import class_key
from dabench.datasets.user.columns import NO_LABEL, find_columns
from dabench.datasets.user.paths import parts_of
from dabench.datasets.user.table import read_header, read_rows
from dabench.errors import InputError

MOST_NAMED = 10  # bad lines in one error message

PathParts = tuple[str, ...]


def label_advice(classes: Sequence[str]) -> str:
    known = [name for name in classes if name != UNKNOWN]
    return f"The classes are {some_classes(known, 40)}. If none of them fits, write {UNKNOWN}."


def read_sheet(file: Path, rows: Mapping[str, int], classes: Sequence[str]) -> dict[int, int]:
    """The label of each labelled image, by its row. `rows` gives the row of each image's name.

    If `classes` lacks UNKNOWN, that label gets the next index, which no model predicts.
    """
    if not file.exists():
        raise InputError(f"{file} does not exist. To pick images and write it, give it with -o.")
    if not find_columns(read_header(file)).keys() >= {"path", "label"}:
        raise InputError(
            f"{file} has no header line with the columns path and label. "
            "Keep the first line, and save a workbook as CSV."
        )
    by_parts = {_parts(name): row for name, row in rows.items()}
    names = [*classes] if UNKNOWN in map(class_key, classes) else [*classes, UNKNOWN]
    labels: dict[int, int] = {}
    faults = []
    for line, cells in read_rows(file):
        try:
            if (label := _label(cells["label"], names)) is None:
                continue
            if labels.setdefault(_row(cells["path"], by_parts), label) != label:
                raise InputError("an earlier line gives this image another label.")
        except InputError as error:
            faults.append(f"  {line}: {error}")
    if faults:
        more = [f"  and {len(faults) - MOST_NAMED} more lines"] if faults[MOST_NAMED:] else []
        lines = f"Cannot read {file}:", *faults[:MOST_NAMED], *more, label_advice(classes)
        raise InputError("\n".join(lines))
    if not labels:
        raise InputError(f"{file} has no labels yet. Fill in its column `label`, and save it.")
    return labels


def _parts(path: str) -> PathParts:
    return parts_of(unicodedata.normalize("NFC", path.removeprefix("'")))


def _row(path: str, rows: Mapping[PathParts, int]) -> int:
    """The image whose name is the longest end of the path, so that its folder may have moved."""
    parts = _parts(path)
    for start in range(len(parts)):
        if parts[start:] in rows:
            return rows[parts[start:]]
    lost_letters = " If its letters have changed, save the file as CSV UTF-8."
    raise InputError(
        f"'{path}' is not among the target images."
        + (lost_letters if "?" in path or not path.isascii() else "")
    )


def _label(typed: str, classes: Sequence[str]) -> int | None:
    """The class that was meant, or None if the cell gives no label."""
    for text in typed, typed.removeprefix("'"):  # `trial predict` writes =red as '=red
        if text in classes:
            return classes.index(text)
    alike = [name for name in classes if class_key(name) == class_key(typed)]
    if len(alike) == 1:
        return classes.index(alike[0])
    if typed.lower() in NO_LABEL:
        return None
    nearest = alike or get_close_matches(typed.lower(), classes, n=1)
    hint = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
    raise InputError(f"'{typed}' is not a class.{hint}")
