"""Decides what describes the images in the user's PATH: tables, lists or the folders alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.files.folders import files_under, is_clutter, some_of, subfolders
from dabench.datasets.formats.split_names import split_named
from dabench.datasets.pictures.images import list_images
from dabench.datasets.user import hugging_face, table
from dabench.datasets.user.columns import (
    choices,
    images_of,
    lacking_columns,
    refuse_lone_words,
)
from dabench.datasets.user.folders import has_splits_above_domains, read_folders, with_images
from dabench.datasets.user.image import UserImage
from dabench.datasets.user.lists import is_list, read_lists
from dabench.datasets.user.side_files import if_agreeing, read_if_labelled
from dabench.datasets.user.table_paths import (
    Implied,
    implied_by_paths,
    incomplete_shards,
    refuse_pooling,
)
from dabench.errors import InputError
from dabench.log import log, reworded

LIST_FOLDERS = ("image_list", "lists", "txt")
TABLES = (*table.SUFFIXES, *hugging_face.SUFFIXES)


@dataclass(frozen=True)
class Described:
    images: list[UserImage]
    by_lists: bool = False


def read_path(path: Path, extracted: Path) -> Described:
    """Images that lie inside Parquet files are written to the folder `extracted`."""
    if path.is_file():
        if path.suffix.lower() in TABLES:
            if any(incomplete_shards([path])):
                log.warning(f"{path} is one shard of several. To read them all, give their folder.")
            return _read_tables([path], path.parent, extracted)
        if path.suffix.lower() == ".txt":
            return Described(read_lists([path]), by_lists=True)
        raise InputError(
            f"{path} is not a folder, an archive, a .csv table, a .txt list or a .parquet file."
        )
    top = _files_in([path, *(folder for folder in subfolders(path) if folder.name in LIST_FOLDERS)])
    tables = _top_tables(top)
    if not tables and (described := _read_lists(list(filter(is_list, top)), False)):
        return described
    if tables := tables or _parquet_with_images(path):
        return _read_found_tables(tables, path, extracted)
    return _read_inner_files(path, extracted) or Described(list(read_folders(path)))


def _read_inner_files(root: Path, extracted: Path) -> Described | None:
    """The tables or lists inside the folders. They give way to class folders that disagree."""
    tables = _metadata_in_each_folder(root)
    lists = [] if tables else _lists_in_each_folder(root)
    if not (tables or lists):
        return None

    def read() -> Described | None:
        if tables:
            return _read_found_tables(tables, root, extracted)
        return _read_lists(lists, True)

    if _are_in_splits(tables, root) or not (in_folders := read_if_labelled(root)):
        return read()
    warnings: list[str] = []
    with suppress(InputError):  # the files are named later, among those that are not read
        with reworded(warnings.append):
            found = read()
        if found and (images := if_agreeing(found.images, in_folders)):
            for warning in warnings:
                log.warning(warning)
            return Described(images)
    return Described(in_folders)


def _are_in_splits(tables: Sequence[Path], root: Path) -> bool:
    """Hugging Face's `train/night/<image>` only looks like a domain and a class."""
    give_domains = any(t.parent.parent != root or _lists_images(t, Implied()) for t in tables)
    return give_domains and all(split_named(folder.name) for folder in with_images(root))


def _files_in(folders: Sequence[Path]) -> list[Path]:
    paths = (path for folder in folders for path in sorted(folder.iterdir()))
    return [path for path in paths if path.is_file() and not is_clutter(path.name)]


def _top_tables(files: Sequence[Path]) -> list[Path]:
    """One table, or one per split. Any other pair leaves a choice."""
    named = [f for f in files if f.suffix.lower() in table.SUFFIXES or _is_metadata(f)]
    tables = [file for file in named if _lists_images(file, Implied())]
    if len(tables) > 1 and not all(split_named(file.stem) for file in tables):
        raise InputError(f"{tables[0]} and {tables[1]} both list images. Give the one to use.")
    return tables


def _parquet_with_images(root: Path) -> list[Path]:
    """Only if they hold more images than lie beside them as files, such as a README's figures."""
    try:
        counts = {f: hugging_face.count_images_inside(f) for f in files_under(root, [".parquet"])}
    except InputError:
        if with_images(root):  # the folders are read, and the file is named as unread
            return []
        raise
    if counts and sum(counts.values()) > sum(1 for _ in list_images(root)):
        return [file for file, count in counts.items() if count]
    return []


def _metadata_in_each_folder(root: Path) -> list[Path]:
    """Hugging Face's image folders have a `metadata.csv` per split or per domain."""
    found = [f for f in files_under(root, TABLES) if _is_metadata(f) and f.parent != root]
    # A table needs no `domain` column where its folder can give the domain.
    implied = Implied("any" if len(found) > 1 else "")
    tables = [file for file in found if _lists_images(file, implied)]
    return tables if _cover(tables, root) else []


def _lists_in_each_folder(root: Path) -> list[Path]:
    """VisDA has an `image_list.txt` in each domain's folder."""
    lists = list(filter(is_list, _files_in(with_images(root))))
    return lists if _cover(lists, root) else []


def _cover(files: Sequence[Path], root: Path) -> bool:
    """Whether these files describe every folder, so that they can replace the folders' layout."""
    described = {root / file.relative_to(root).parts[0] for file in files}
    return described >= set(with_images(root)) and not has_splits_above_domains(root)


def _is_metadata(file: Path) -> bool:
    return file.stem.lower() == "metadata" and file.suffix.lower() in TABLES


def _lists_images(file: Path, implied: Implied) -> bool:
    try:
        return not _lacking_columns(file, implied)
    except InputError:  # it is named later, among the files that are not read
        return False


def _lacking_columns(file: Path, implied: Implied) -> InputError | None:
    reader = table if file.suffix.lower() in table.SUFFIXES else hugging_face
    return lacking_columns(file, reader.read_header(file), implied)


def _read_found_tables(tables: Sequence[Path], root: Path, extracted: Path) -> Described:
    if lines := list(incomplete_shards(tables)):
        remedy = "Download the data again. To use just these files, take `-of-N` off their names."
        raise InputError("\n".join([*lines, remedy]))
    log.warning(f"The images are those listed in {some_of(tables)}.")
    return _read_tables(tables, root, extracted)


def _read_tables(tables: Sequence[Path], root: Path, extracted: Path) -> Described:
    implied, listed = implied_by_paths(tables), {}
    warnings: list[str] = []
    for file in tables:
        if error := _lacking_columns(file, implied[file]):
            raise error
        if file.suffix.lower() in table.SUFFIXES:
            header, rows = table.read_header(file), list(table.read_rows(file))
        else:
            header = hugging_face.read_header(file)
            rows = list(hugging_face.read_rows(file, extracted / file.relative_to(root)))
            warnings += hugging_face.image_choices(file)
        warnings += choices(file, header, [cells for _, cells in rows])
        listed[file] = images_of(file, rows, implied[file])
    refuse_pooling(implied, {file: {i.domain for i in own} for file, own in listed.items()})
    for warning in dict.fromkeys(warnings):  # each shard gives the same warnings
        log.warning(warning)
    images = [image for own in listed.values() for image in own]
    refuse_lone_words(images)
    return Described(images)


def _read_lists(lists: Sequence[Path], in_domain_folders: bool) -> Described | None:
    """None if the lists are only a note about some images, and do not describe a suite."""
    images = read_lists(lists, in_domain_folders)
    if len({image.domain for image in images}) < 2 or not any(image.label for image in images):
        return None
    names = [
        f"{file.parent.name}/{file.name}" if in_domain_folders else file.name for file in lists
    ]
    log.warning(f"The images are those listed in {', '.join(names)}.")
    return Described(images, by_lists=True)
