"""A user's suite as the data folder records it, in `<suite>/_suite.json`."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from dabench.datasets.files import Files
from dabench.datasets.suite import Domain, Protocol, Recipe, Suite
from dabench.errors import InputError

FILE = "_suite.json"  # no domain's name starts with an underscore
PROTOCOLS = {
    "default": Protocol(scored="adapted"),
    "test": Protocol(scored="test"),
    "inductive": Protocol(scored="rest", adapted=0.8),
}


@dataclass(frozen=True)
class Definition:
    path: str
    classes: list[str]
    domains: list[str]
    sources: list[str]  # the domains whose training images have labels
    tested: list[str]  # those with a test split
    image_size: int


def add_command(name: str, path: str) -> str:
    return f"dabench data add {name} {shlex.quote(path)}"


def read_user_suites(data_dir: Path) -> Iterator[Suite]:
    for file in sorted(data_dir.glob(f"*/{FILE}")):
        try:
            definition = Definition(**json.loads(file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is damaged. Delete it and add the suite again.") from error
        yield as_suite(file.parent.name, definition)


def as_suite(name: str, definition: Definition) -> Suite:
    def read(_: Files) -> NoReturn:
        raise InputError(f"{name} is your own suite. Run: {add_command(name, definition.path)}")

    # Small enough for a laptop. No flips, which would change some classes into others.
    recipe = Recipe("resnet18", definition.image_size, 1000, 32, lr=1e-4, augment="shift")
    return Suite(
        name,
        f"Your images from {definition.path}",
        tuple(definition.classes),
        tuple(Domain(d, read, labelled=d in definition.sources) for d in definition.domains),
        tuple(_tasks(definition)),
        recipe,
        refinements={
            domain: replace(recipe, protocol="test" if domain in definition.tested else "default")
            for domain in definition.domains
        },
        protocols=PROTOCOLS,
        added_from=definition.path,
    )


def _tasks(definition: Definition) -> Iterator[str]:
    for target in definition.domains:
        if sources := [domain for domain in definition.sources if domain != target]:
            yield f"{'rest' if len(sources) > 1 else sources[0]}:{target}"
