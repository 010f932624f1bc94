"""A user's suite as the data folder records it, in `<suite>/_suite.json`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from dabench.datasets.files.folders import is_clutter
from dabench.datasets.files.search import Files
from dabench.datasets.store.manifest import DamagedData, Manifest, manifest_path, read_copy
from dabench.datasets.suite import Domain, Protocol, Recipe, Suite, add_command
from dabench.errors import InputError
from dabench.fields import from_stored

FILE = "_suite.json"  # no domain's name starts with an underscore
READER_VERSION = 1  # the `Domain.version` of all that `data add` prepares
TRAINED_SIZES = (32, 128)  # the least that a ResNet needs, and the most that is quick on a laptop
PROTOCOLS = {
    "default": Protocol(scored="adapted"),
    "test": Protocol(scored="test"),
    "inductive": Protocol(scored="rest", adapted=0.8),
    "open": Protocol(scored="adapted").as_open_set(),
    "open_test": Protocol(scored="test").as_open_set(),
}


@dataclass(frozen=True)
class Definition:
    path: str
    classes: list[str]
    domains: list[str]
    sources: list[str]  # the domains whose training images have labels
    tested: list[str]  # the domains that have a test split
    image_size: int
    shared_images: dict[str, dict[str, int]] | None = None  # these three are as in `Suite`
    copies: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    class_names: dict[str, str] = field(default_factory=dict)


def define(
    path: str,
    manifests: Sequence[Manifest],
    sources: Sequence[str],
    shared_images: dict[str, dict[str, int]] | None,
) -> Definition:
    smallest, largest = TRAINED_SIZES
    return Definition(
        path,
        manifests[0].classes,
        domains=[m.domain for m in manifests],
        sources=[m.domain for m in manifests if m.labelled and m.domain in sources],
        tested=[m.domain for m in manifests if "test" in m.counts],
        image_size=min(max(smallest, *(m.shape[0] for m in manifests)), largest),
        shared_images=shared_images,
    )


def user_suite_names(data_dir: Path) -> list[str]:
    names = (file.parent.name for file in data_dir.glob(f"*/{FILE}"))
    return sorted(name for name in names if not is_clutter(name))


def read_user_suite(data_dir: Path, name: str) -> Suite:
    file = data_dir / name / FILE
    try:
        definition = from_stored(Definition, json.loads(file.read_bytes()))
        command = add_command(name, definition.path)
        if not _agrees_with_manifests(definition, data_dir, name):
            raise DamagedData(file, "it disagrees with the manifests beside it", command)
    except (ValueError, TypeError, LookupError) as error:
        cause = "it cannot be read as a suite"
        raise DamagedData(file, cause, add_command(name, "PATH")) from error
    return as_suite(name, definition)


def _agrees_with_manifests(definition: Definition, data_dir: Path, name: str) -> bool:
    """The definition repeats what the manifests say, so they show any damage to it."""
    paths = {domain: data_dir / manifest_path(name, domain) for domain in definition.domains}
    try:
        manifests = [read_copy(path, name, domain) for domain, path in paths.items()]
    except DamagedData:  # a missing or damaged manifest is reported when its domain is used
        return {*definition.sources, *definition.tested} <= paths.keys()
    d = definition
    found = define(d.path, manifests, d.sources, d.shared_images)
    return d == replace(found, copies=d.copies, class_names=d.class_names)


def as_suite(name: str, definition: Definition) -> Suite:
    def read(_: Files) -> NoReturn:
        raise InputError(f"{name} is your own suite. Run: {add_command(name, definition.path)}")

    # Small enough for a laptop. No flips, which would change some classes into others.
    recipe = Recipe("resnet18", definition.image_size, 1000, 32, lr=1e-4, augment="shift")
    return Suite(
        name,
        f"Your images from {definition.path}",
        tuple(definition.classes),
        tuple(
            Domain(domain, read, labelled=domain in definition.sources, version=READER_VERSION)
            for domain in definition.domains
        ),
        tuple(_tasks(definition)),
        recipe,
        refinements={
            domain: replace(recipe, protocol="test" if domain in definition.tested else "default")
            for domain in definition.domains
        },
        protocols=PROTOCOLS,
        added_from=definition.path,
        shared_images=definition.shared_images,
        copies=definition.copies,
        class_names=definition.class_names,
    )


def _tasks(definition: Definition) -> Iterator[str]:
    for target in definition.domains:
        if sources := [domain for domain in definition.sources if domain != target]:
            yield f"{'rest' if len(sources) > 1 else sources[0]}:{target}"
        elif not definition.sources:
            yield f":{target}"
