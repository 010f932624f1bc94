"""The rows of Hugging Face's tables: Parquet, which may hold the images too, and JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from dabench.datasets.formats.parsing import parsing
from dabench.datasets.user.columns import COLUMNS, Cells, columns_to_read
from dabench.datasets.user.image import plain_name
from dabench.datasets.user.text import names_an_image
from dabench.errors import InputError

SUFFIXES = (".parquet", ".jsonl")
IMAGE_COLUMNS = ("image", "img")
ROWS_AT_ONCE = 64  # rows hold whole images, so this bounds the memory


def read_header(file: Path) -> list[str]:
    return _header(file, _open(file)[0])


def image_choices(file: Path) -> Iterator[str]:
    """A warning if several columns hold images."""
    taken, *others = _image_columns(file, _open(file)[0]) or [""]
    if others:
        yield f"The column '{taken}' gives each image. Not read: {', '.join(others)}."


def count_images_inside(file: Path) -> int:
    """How many images a Parquet file holds itself."""
    with parsing(file, "Parquet"), pq.ParquetFile(file) as table:
        return table.metadata.num_rows if any(map(_holds_images, table.schema_arrow)) else 0


def read_rows(file: Path, extracted: Path) -> Iterator[tuple[str, Cells]]:
    """Images that lie inside the file are written to the folder `extracted`."""
    schema, batches = _open(file)
    positions = columns_to_read(_header(file, schema))
    fields = {column: schema.names[i] for column, i in positions.items()}
    names = {column: _class_names(schema, field) for column, field in fields.items()}
    for number, row in enumerate(_rows(file, batches), start=1):
        line, values = f"row {number}", {column: row[field] for column, field in fields.items()}
        if isinstance(image := values["path"], dict | bytes):
            values["path"] = _image_path(image, extracted / line)
        where = f"{file}, {line}"
        cells = {c: _text(value, names[c], where) for c, value in values.items() if c in COLUMNS}
        yield line, {column: str(value) for column, value in values.items()} | cells


def _open(file: Path) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    with parsing(file, "a table"):
        if file.suffix.lower() == ".jsonl":
            table = pyarrow.json.read_json(file)
            return table.schema, table.to_batches()
        parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        return parquet.schema_arrow, parquet.iter_batches(ROWS_AT_ONCE)


def _rows(file: Path, batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    with parsing(file, "a table"):
        for batch in batches:
            yield from batch.to_pylist()


def _header(file: Path, schema: pa.Schema) -> list[str]:
    """The column that holds the images counts as `path`, and then no other column does."""
    if not (images := _image_columns(file, schema)):
        return schema.names
    header = ["" if plain_name(name) in COLUMNS["path"] else name for name in schema.names]
    header[schema.names.index(images[0])] = "path"
    return header


def _image_columns(file: Path, schema: pa.Schema) -> list[str]:
    """The columns that hold images. The one to read comes first."""
    names = [field.name for field in schema if _holds_images(field)]
    obvious = [name for name in names if name.lower() in IMAGE_COLUMNS]
    if len(names) > 1 and len(obvious) != 1:
        raise InputError(
            f"{file} has images in the columns {', '.join(names)}. Call the right one 'image'."
        )
    return sorted(names, key=lambda name: name not in obvious)


def _holds_images(field: pa.Field) -> bool:
    if pa.types.is_struct(field.type):
        return field.type.get_field_index("bytes") >= 0
    return field.name in IMAGE_COLUMNS and field.type in (pa.binary(), pa.large_binary())


def _class_names(schema: pa.Schema, field: str) -> Sequence[str]:
    """Hugging Face stores a `ClassLabel` as numbers, and its names in the schema.

    Classes of one name, as ImageNet's bird and machine `crane`, stay apart by their numbers.
    """
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    feature = stored.get("info", {}).get("features", {}).get(field)
    given = feature.get("names", ()) if isinstance(feature, dict) else ()
    counts = Counter(names := [str(name).strip() for name in given])
    return [f"{name} ({i})" if counts[name] > 1 else name for i, name in enumerate(names)]


def _image_path(image: dict[str, Any] | bytes, destination: Path) -> str:
    content = image if isinstance(image, bytes) else image.get("bytes")
    name = "" if isinstance(image, bytes) else image.get("path") or ""
    if content is None:
        return name
    # Pillow goes by the content, so the suffix only has to be an image's.
    path = destination.with_suffix(Path(name).suffix if names_an_image(name) else ".png")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return str(path)


def _text(value: object, class_names: Sequence[str], where: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{where} has several values where one is needed: {str(value)[:200]}")
    if class_names and isinstance(value, int) and value >= 0:
        if value >= len(class_names):
            raise InputError(f"{where} has the number {value}, for which the file has no name.")
        return class_names[value]
    return "" if value is None else str(value).strip()
