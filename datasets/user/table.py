"""The rows of a CSV file, however a spreadsheet has saved it."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from dabench.datasets.user.columns import Cells, columns_to_read, find_columns
from dabench.datasets.user.image import plain_name
from dabench.datasets.user.text import names_an_image, read_text
from dabench.errors import InputError

SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # lines to search for the header, which may follow a title and notes


def read_header(file: Path) -> list[str]:
    return _find_header(_unfolded(file))[1]


def read_rows(file: Path) -> Iterator[tuple[str, Cells]]:
    text = _unfolded(file)
    delimiter, header = _find_header(text)
    columns = columns_to_read(header)
    if twice := [name for name, i in columns.items() if header.count(header[i]) > 1]:
        raise InputError(f"{file} has two '{twice[0]}' columns. Remove or rename one.")
    started = False
    for line, row in _rows(text, delimiter, file):
        if list(map(plain_name, row)) == header:  # joined files repeat the header
            started = True
        elif started and any(row) and not _is_comment(row):
            if any(row[len(header) :]):
                raise InputError(
                    f"{file}, {line} has more fields than the header. Put quotes around a value "
                    f"that holds '{delimiter}'."
                )
            row += [""] * len(header)
            yield line, {name: row[index] for name, index in columns.items()}


def _unfolded(file: Path) -> str:
    """The table's text, also after a spreadsheet has shown each of its lines in column A.

    That happens where the spreadsheet expects another delimiter. Labels then get typed in column B.
    """
    text = read_text(file)
    if not (folded := _find_folded_header(text)):
        return text
    outer, inner, position = folded
    writer = csv.writer(unfolded := io.StringIO(), delimiter=inner)
    for line, row in _rows(text, outer, file):
        first, *beside = row or [""]
        cells = next(csv.reader([first], delimiter=inner))
        cells += [""] * (position + 1 - len(cells))
        if len(labels := set(filter(None, [cells[position], *beside[:1]]))) > 1:
            raise InputError(
                f"{file} mixes the separators '{inner}' and '{outer}', and {line} has a label "
                f"after each: {' and '.join(sorted(labels))}. Remove one."
            )
        cells[position] = "".join(labels)
        writer.writerow(cells)
    return unfolded.getvalue()


def _find_folded_header(text: str) -> tuple[str, str, int] | None:
    """For a header that lies in one cell: the outer and inner delimiter, and the label's place."""
    for line in islice(text.splitlines(), HEADER_WITHIN):
        for outer, inner in product(DELIMITERS, repeat=2):
            with suppress(csv.Error, ValueError):
                first, *beside = next(csv.reader([line], delimiter=outer, strict=True))
                columns = find_columns(names := first.split(inner))
                is_header = first != line and columns.keys() >= {"path", "label"}
                if is_header and "".join(beside[:1]) in ("", names[columns["label"]]):
                    return outer, inner, columns["label"]
    return None


def _find_header(text: str) -> tuple[str, list[str]]:
    """The delimiter and the names of the first line that names the most needed columns."""
    candidates = (
        (delimiter, list(map(plain_name, line.split(delimiter))))
        for line in islice(io.StringIO(text, newline=None), HEADER_WITHIN)
        for delimiter in DELIMITERS
    )
    return max(
        candidates,
        key=lambda found: (len(find_columns(found[1]).keys() - {"split"}), len(found[1]) > 1),
        default=(",", []),
    )


def _rows(text: str, delimiter: str, file: Path) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for row in reader:
            yield f"line {start}", [cell.strip() for cell in row]
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {start}: {error}. Is a quote left open?") from error


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not any(map(names_an_image, row))
