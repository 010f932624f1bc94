"""What every kind of table shares: its columns' names, and the image that a row describes."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dabench.datasets.formats.split_names import SPLITS
from dabench.datasets.suite import Split
from dabench.datasets.user.image import UserImage, as_label, plain_name
from dabench.datasets.user.paths import locate_all
from dabench.datasets.user.table_paths import Implied
from dabench.datasets.user.text import as_typed_number, names_an_image
from dabench.errors import InputError

COLUMNS = {
    "path": (
        *("path", "file_path", "filepath", "image_path"),
        *("file", "filename", "file_name", "image"),
    ),
    "label": ("label", "class", "class_name", "category", "labels"),
    "domain": ("domain",),
    "split": ("split",),
}
NO_LABEL = {"", "-", "-1", "?", "na", "n/a", "#n/a", "nan", "null", "\\n"}
FAILED_FORMULA = re.compile(r"#(DIV/0|NULL|NUM|REF|SPILL|VALUE)!|#NAME\?")

Cells = Mapping[str, str]  # a row's text in each of the COLUMNS that its table has


def find_columns(header: Sequence[str]) -> dict[str, int]:
    """The position of each of the COLUMNS. Where several names fit one, the first wins."""
    names = list(map(plain_name, header))
    return {
        column: names.index(name)
        for column, fitting in COLUMNS.items()
        for name in reversed(fitting)
        if name in names
    }


def columns_to_read(header: Sequence[str]) -> dict[str, int]:
    """As `find_columns`. Other columns that fit the label are added under their own names."""
    names = list(map(plain_name, header))
    others = _fitting(header, "label")[1:]
    return find_columns(header) | {name: names.index(name) for name in others}


def choices(table: Path, header: Sequence[str], rows: Sequence[Cells]) -> Iterator[str]:
    """A warning per column that several names fit. An unclear label column is an error.

    That is the column `label`, or one that decides the others, as a class decides its category.
    """
    for column in COLUMNS:
        taken, *others = _fitting(header, column) or [column]
        for other in others if column == "label" != taken else ():
            pairs = {(row["label"], row[other]) for row in rows}
            if len(pairs) > len(dict(pairs)):
                raise InputError(
                    f"In {table}, the columns '{taken}' and '{other}' may both hold the labels, "
                    "and they disagree. Rename the right one to 'label'."
                )
        if others:
            yield f"The column '{taken}' gives each {column}. Not read: {', '.join(others)}."


def _fitting(header: Sequence[str], column: str) -> list[str]:
    names = set(map(plain_name, header))
    return [name for name in COLUMNS[column] if name in names]


def lacking_columns(table: Path, header: Sequence[str], implied: Implied) -> InputError | None:
    required = ["path", "label"] if implied.domain else ["path", "label", "domain"]
    if find_columns(header).keys() >= set(required):
        return None
    return InputError(
        f"{table} has no header line with the columns {', '.join(required[:-1])} and "
        f"{required[-1]}. It starts with: {', '.join(header)[:200]}\n"
        "The page own-images.md of the manual shows how to convert such a table."
    )


def images_of(table: Path, rows: Sequence[tuple[str, Cells]], implied: Implied) -> list[UserImage]:
    """`rows` gives each row's place in the table, such as `line 7`, and its cells."""
    facts = [_facts(cells, implied, f"{table}, {line}") for line, cells in rows]
    here = table.parent
    folders = {d: (here, here / d, here.parent) for d in {domain for domain, _, _ in facts}}
    typed = [cells["path"] for _, cells in rows]
    paths, _ = locate_all(table, typed, [folders[domain] for domain, _, _ in facts])
    return [
        UserImage(path, plain_name(domain), label, split, table, line)
        for path, (domain, label, split), (line, _) in zip(paths, facts, rows, strict=True)
    ]


def refuse_lone_words(images: Sequence[UserImage]) -> None:
    """A word among numbered classes is a real class only if it labels more than one image."""
    counts = Counter(image.label for image in images if image.label)
    words = {label for label in counts if not label.isdecimal()}
    if len(counts) > 2 * len(words) and (lone := {word for word in words if counts[word] == 1}):
        image = next(image for image in images if image.label in lone)
        raise InputError(
            f"{image.where} alone has the label '{image.label}', among numbered classes."
        )


def _facts(cells: Cells, implied: Implied, where: str) -> tuple[str, str | None, Split]:
    """A row's domain, label and split."""
    label, domain = as_typed_number(cells["label"]), cells.get("domain", implied.domain)
    split_is_the_domain = implied.is_only_a_split and "domain" not in cells
    split = cells.get("split") or ("train" if split_is_the_domain else implied.split)
    if not names_an_image(cells["path"]):
        raise InputError(f"{where}: the path '{cells['path']}' does not name an image file.")
    if not plain_name(domain):
        raise InputError(f"{where} has no domain.")
    if failed := next(filter(FAILED_FORMULA.fullmatch, (label, domain)), None):
        raise InputError(f"{where} holds a spreadsheet's error, {failed}.")
    if split.lower() not in SPLITS:
        raise InputError(f"{where}: the split is '{split}', not train, val or test.")
    return domain, None if label.lower() in NO_LABEL else as_label(label), SPLITS[split.lower()]
