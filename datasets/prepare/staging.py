"""Writing a store: it is built in a scratch folder, and appears whole or not at all."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from dabench.atomic import write_whole
from dabench.datasets.pictures.images import LEAST_CONTRAST, blank_warning
from dabench.datasets.prepare.decoding import Decoded, decode_all
from dabench.datasets.store.integrity import INDEX, PIXELS, file_digest, fingerprint_of
from dabench.datasets.store.manifest import (
    FORMAT,
    INNER_COPY,
    SCALED_FORMAT,
    Manifest,
    manifest_path,
    store_path,
    stores_in,
    write_manifest,
)
from dabench.datasets.suite import UNLABELLED, Domain, Example, LazyExamples
from dabench.errors import InputError
from dabench.locks import locked
from dabench.log import log


class IndexRow(NamedTuple):
    """One image. Rows sort by these fields in order, so labels order only identical images."""

    digest: str
    split: str
    group: str
    label: int
    pose: tuple[float, ...] | None
    name: str
    position: int  # the image's ordinal in pixels.bin
    length: int


@contextmanager
def scratch_folder(data_dir: Path, suite: str) -> Iterator[Path]:
    """Holds the suite's lock. Clears any scratch folder that a killed process left."""
    folder = data_dir / suite
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / ".lock", f"preparing {suite}"):
            for stale in folder.glob(".scratch-*/"):
                shutil.rmtree(stale)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".scratch-") as scratch:
                yield Path(scratch)
    except OSError as error:  # a full disk, or a folder that may not be read or written
        raise InputError(f"Cannot prepare {suite} in {data_dir}: {error}") from error


def stage(
    folder: Path,
    suite: str,
    domain: Domain,
    classes: Sequence[str],
    items: Iterable[Example | LazyExamples],
    unreadable: list[str],
    name_blank: bool = False,
) -> Manifest | None:
    """Write a domain's pixels and index, or return None if it has no readable image."""
    name, already_unreadable = f"{suite}/{domain.name}", len(unreadable)
    images = decode_all(items, domain, unreadable)
    total = sum(domain.counts.values()) or None
    folder.mkdir(parents=True)
    with tqdm(images, name, total, leave=False, unit=" images", disable=None) as progress:
        rows, shape, levels = _write_pixels(folder / PIXELS, progress, classes, name)
    if not rows:
        return None
    fingerprint = _write_index(folder / INDEX, sorted(rows), classes, shape, domain.scales)
    darkest, means, brightest = zip(*levels, strict=True)
    blank = [row.name for i, row in enumerate(rows) if brightest[i] - darkest[i] < LEAST_CONTRAST]
    if blank and name_blank:
        log.warning(blank_warning(blank))
    return Manifest(
        suite,
        domain.name,
        fingerprint,
        list(classes),
        list(shape),
        counts=dict(sorted(Counter(row.split for row in rows).items(), reverse=True)),
        labelled=any(row.label != UNLABELLED for row in rows),
        origin="user",
        format=SCALED_FORMAT if domain.scales else FORMAT,
        encoding=domain.encoding,
        skipped=len(unreadable) - already_unreadable,
        absent_classes=_absent_classes(rows, classes),
        pixel_mean=round(fmean(means), 2),
        pixel_range=[min(darkest), max(brightest)],
        version=domain.version,
        index_sha256=file_digest(folder / INDEX),
        scales=list(map(list, domain.scales)),
    )


def commit(staged: Path, manifest: Manifest, data_dir: Path) -> None:
    """Move a staged domain into place, and delete the domain's older stores."""
    suite, domain = manifest.suite, manifest.domain
    folder = data_dir / store_path(suite, domain, manifest.fingerprint)
    pointer = data_dir / manifest_path(suite, domain)
    write_manifest(staged / INNER_COPY, manifest)
    if folder.exists():  # the same pixels, but perhaps other file names or another origin
        pointer.unlink(missing_ok=True)
        folder.rename(f"{staged}.old")
    staged.rename(folder)
    write_whole(pointer, (folder / INNER_COPY).read_bytes())
    remove_stores(data_dir / suite, domain, keep=folder)


def remove_stores(suite_folder: Path, domain: str, keep: Path | None = None) -> None:
    for path, owner in stores_in(suite_folder).items():
        if owner == domain and path != keep:
            shutil.rmtree(path)


def unreadable_error(unreadable: Sequence[str]) -> InputError:
    return InputError(
        "These images cannot be read:\n"
        + "".join(f"  {line}\n" for line in unreadable)
        + f"Mend them, convert them to PNG or remove them ({len(unreadable)} in all), "
        "or pass --skip-unreadable."
    )


def _write_pixels(
    path: Path, images: Iterable[Decoded], classes: Sequence[str], name: str
) -> tuple[list[IndexRow], tuple[int, ...], list[tuple[int, float, int]]]:
    indices: dict[int | str, int] = {UNLABELLED: UNLABELLED}
    for index, class_name in enumerate(classes):
        indices[index] = indices[class_name] = index
    rows: list[IndexRow] = []
    shape: tuple[int, ...] = ()
    levels = []
    with path.open("wb") as file:
        for position, image in enumerate(images):
            example, shape = image.example, shape or image.shape
            where = f"In {name}, image {example.name or position}"
            if image.shape != shape:
                raise InputError(f"{where} has shape {image.shape}, and the others {shape}.")
            if example.label not in indices:
                raise InputError(f"{where} has the label '{example.label}', which is no class.")
            facts = (example.split, example.group, indices[example.label], example.pose)
            # A file name need not be valid Unicode, as Parquet's text must.
            file_name = example.name.encode(errors="replace").decode()
            length = file.write(image.content)
            rows.append(IndexRow(image.digest, *facts, file_name, position, length))
            levels.append((image.darkest, image.mean, image.brightest))
    return rows, shape, levels


def _write_index(
    path: Path,
    rows: Sequence[IndexRow],
    classes: Sequence[str],
    shape: tuple[int, ...],
    scales: Sequence[object],
) -> str:
    """Returns the store's fingerprint."""
    digests, splits, groups, labels, poses, names, positions, lengths = zip(*rows, strict=True)
    # A group's id is its first row, because the group's name may reveal a class.
    first_row: dict[str, int] = {}
    group_ids = [first_row.setdefault(g, row) if g else row for row, g in enumerate(groups)]
    seen_in_training = {"split": splits, "group": group_ids, "label": labels, "pose": poses}
    index = pa.table(seen_in_training | {"name": names, "position": positions, "length": lengths})
    pq.write_table(index, path)
    return fingerprint_of(list(classes), shape, digests, index, scales)


def _absent_classes(rows: Sequence[IndexRow], classes: Sequence[str]) -> dict[str, list[str]]:
    seen = {(row.split, row.label) for row in rows if row.label != UNLABELLED}
    absent = {
        split: [name for label, name in enumerate(classes) if (split, label) not in seen]
        for split in sorted({split for split, _ in seen}, reverse=True)
    }
    return {split: names for split, names in absent.items() if names}
