"""From the user's files to a prepared suite. If one domain fails, none is changed."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from dabench.atomic import write_whole
from dabench.datasets.files.archives import is_archive, unpack
from dabench.datasets.files.folders import is_clutter
from dabench.datasets.prepare.staging import (
    commit,
    remove_stores,
    scratch_folder,
    stage,
    unreadable_error,
)
from dabench.datasets.registry import built_in_suites
from dabench.datasets.store.manifest import Manifest, manifest_path, stores_in
from dabench.datasets.suite import UNLABELLED, Domain, Example
from dabench.datasets.user.class_list import descriptions_of, read_class_list
from dabench.datasets.user.copies import copy_warnings, find_copies, shared_files
from dabench.datasets.user.image import UserImage
from dabench.datasets.user.storage import stored_as
from dabench.datasets.user.survey import Survey, survey
from dabench.datasets.user_suite import FILE, READER_VERSION, Definition, define, user_suite_names
from dabench.errors import InputError
from dabench.log import log, reworded
from dabench.names import normalize


def add_suite(
    name: str,
    path: Path,
    data_dir: Path,
    skip_unreadable: bool = False,
    skip_conflicting: bool = False,
    class_list: Path | None = None,
) -> list[Manifest]:
    listed = read_class_list(class_list.expanduser()) if class_list else {}
    name, path = _suite_name(name, data_dir), path.expanduser().resolve()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    with scratch_folder(data_dir, name) as scratch, ExitStack() as stack:
        root = _unpacked(path, scratch / "unpacked") if is_archive(str(path)) else path
        folder, extracted = root if root.is_dir() else root.parent, scratch / "extracted"

        def as_the_user_knows_it(message: str) -> str:
            message = message.replace(str(extracted), str(folder))
            return message if root == path else message.replace(str(root), str(path))

        stack.enter_context(reworded(as_the_user_knows_it))
        try:
            found = survey(root, extracted, skip_conflicting, [*listed])
            descriptions = descriptions_of(found.classes, listed)
            sources = [d for d, images in found.domains.items() if _can_be_a_source(images)]
            if not (sources or listed):
                raise InputError("Only test images have labels. A source needs training labels.")
            roots = extracted, folder
            manifests = _stage_all(name, found, roots, scratch / "staged", skip_unreadable)
        except InputError as error:
            raise InputError(as_the_user_knows_it(str(error))) from error
        copies = find_copies(found.domains)
        for warning in copy_warnings(copies):
            log.warning(warning)
        names = {
            target: {source: sorted(_name(p, roots) for p in own) for source, own in held.items()}
            for target, held in shared_files(copies).items()
        }
        counts = {
            target: {s: len(own) for s, own in held.items()} for target, held in names.items()
        }
        definition = define(str(path), manifests, sources, counts)
        definition = replace(definition, copies=names, class_names=descriptions)
        replace_suite(name, definition, manifests, scratch / "staged", data_dir)
    return manifests


def _suite_name(typed: str, data_dir: Path) -> str:
    name = normalize(typed)
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,63}", name):
        raise InputError(f"'{typed}' cannot name a suite. Use up to 64 letters, digits, - and _.")
    if name in built_in_suites() and name not in user_suite_names(data_dir):
        raise InputError(
            f"{name} is a built-in suite. Choose another name, or run: "
            f"dabench data prepare {name} --from PATH"
        )
    return name


def _unpacked(archive: Path, folder: Path) -> Path:
    """The archive's content, without the top folder that most archives have."""
    unpack(archive, folder)
    inside = [path for path in folder.iterdir() if not is_clutter(path.name)]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def _can_be_a_source(images: Sequence[UserImage]) -> bool:
    return all(image.label or image.split == "test" for image in images)


def _stage_all(
    suite: str,
    found: Survey,
    roots: Sequence[Path],
    folder: Path,
    skip: bool,
) -> list[Manifest]:
    unreadable: list[str] = []
    staged = {}
    for name, images in found.domains.items():
        examples = list(_examples(images, found, roots))
        domain = stored_as(Domain(name, lambda _: (), version=READER_VERSION), examples)
        staged[name] = stage(
            folder / name, suite, domain, found.classes, examples, unreadable, name_blank=True
        )
    if unreadable and not skip:
        raise unreadable_error(unreadable)
    for line in unreadable:
        log.warning(f"Skipped {line}")
    if empty := [name for name, m in staged.items() if m is None or "train" not in m.counts]:
        raise InputError(f"No training image of the domain {empty[0]} can be read.")
    return list(filter(None, staged.values()))


def _examples(
    images: Sequence[UserImage], found: Survey, roots: Sequence[Path]
) -> Iterator[Example]:
    for image in images:
        label = found.indices[image.label] if image.label else UNLABELLED
        yield Example(image.path, label, image.split, _name(image.path, roots))


def _name(path: Path, roots: Sequence[Path]) -> str:
    name = str(path)
    for root in roots:
        name = name.removeprefix(f"{root}/")
    return name


def replace_suite(
    name: str, definition: Definition, manifests: list[Manifest], staged: Path, data_dir: Path
) -> None:
    for manifest in manifests:
        commit(staged / manifest.domain, manifest, data_dir)
    write_whole(data_dir / name / FILE, json.dumps(asdict(definition)).encode())
    for dropped in set(stores_in(data_dir / name).values()) - set(definition.domains):
        (data_dir / manifest_path(name, dropped)).unlink(missing_ok=True)
        remove_stores(data_dir / name, dropped)
