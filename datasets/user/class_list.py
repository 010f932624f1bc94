"""The file of `data add --classes`: one class per line, as `name` or `name: description`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dabench.datasets.store.manifest import some_classes
from dabench.datasets.user.classes import class_key
from dabench.datasets.user.text import read_text
from dabench.errors import InputError

LARGEST_FILE = 2**22  # bytes


def read_class_list(file: Path) -> dict[str, str]:
    """Each class's description, which may be empty."""
    if not file.is_file() or file.stat().st_size > LARGEST_FILE:
        raise InputError(f"{file} must be a text file of up to 4 MB, with one class per line.")
    described: dict[str, str] = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        name, _, description = (" ".join(part.split()) for part in line.partition(":"))
        if name in described or (description and not name):
            cause = f"{name} is listed twice" if name else "the description has no class"
            raise InputError(f"{file}, line {number}: {cause}.")
        described |= {name: description} if name else {}
    return described


def descriptions_of(classes: Sequence[str], listed: Mapping[str, str]) -> dict[str, str]:
    """By the suite's own spelling of each class."""
    spelled = {class_key(name): name for name in classes} | {name: name for name in classes}
    own = {name: spelled.get(name) or spelled.get(class_key(name), "") for name in listed}
    if strays := [name for name in listed if not own[name]]:
        raise InputError(
            f"--classes lists {some_classes(strays)}, which no image is labelled as. "
            f"The classes are {some_classes(classes)}. Write each as `name: description`."
        )
    return {own[name]: description for name, description in listed.items() if description}
