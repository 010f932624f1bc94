"""A user's own methods: one file, and the user's other modules that it imports."""

import ast
import hashlib
import posixpath
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import entry_points
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

from dabench.errors import InputError

ENTRY_POINTS = "dabench.methods"


@dataclass(frozen=True)
class Plugin:
    """It holds the files' content, so workers need no copy of them.

    Paths start at `folder`: the plugin's own or, for one in a package, the one above that.
    """

    filename: str
    source: bytes
    modules: tuple[tuple[str, bytes], ...] = ()  # each imported file's path and text
    installed: bool = False
    folder: str = field(default="", compare=False)  # where it was read

    @cached_property
    def sha256(self) -> str:
        """Without other modules, this is the hash of the one file."""
        digest = hashlib.sha256(self.source)
        for path, source in self.modules:
            relative = posixpath.relpath(f"/{path}", f"/{posixpath.dirname(self.filename)}")
            digest.update(f"\0{relative}\0".encode() + hashlib.sha256(source).digest())
        return digest.hexdigest()

    @property
    def files(self) -> dict[str, bytes]:
        return {**dict(self.modules), self.filename: self.source}

    @property
    def package(self) -> list[str]:
        """The folders from `folder` down to the main file."""
        return self.filename.split("/")[:-1]


def read_plugin(path: Path) -> Plugin:
    if not path.is_file():
        raise InputError(f"There is no plugin file {path}.")
    path = path.resolve()
    packages = takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents)
    return _read(path, path.parents[len(list(packages))], installed=False)


def installed_plugins() -> tuple[Plugin, ...]:
    """The modules that installed packages name in the entry-point group `dabench.methods`."""
    modules = sorted({point.module for point in entry_points(group=ENTRY_POINTS)})
    return tuple(map(_read_installed, modules))


def module_name(path: str) -> str:
    """`a/b.py` and `a/b/__init__.py` are both the module `a.b`."""
    stem = path.removesuffix(".py").removesuffix("/__init__")
    return stem.replace(".", "_").replace("/", ".")


def _read_installed(name: str) -> Plugin:
    try:
        found = find_spec(name)
    except Exception as error:  # finding a module runs its package
        raise InputError(f"The method entry point {name} cannot be imported: {error}") from error
    if not (found and found.origin and found.origin.endswith(".py")):
        raise InputError(f"The method entry point {name} names no Python source file.")
    path, depth = Path(found.origin), len(found.parent.split(".")) if found.parent else 0
    return _read(path, path.parents[depth], installed=True)


def _read(main: Path, root: Path, installed: bool) -> Plugin:
    """Follows the import statements of `main`, and of each of the user's files that they load."""
    own_package = main.relative_to(root).parts[0] if main.parent != root else None
    sources, unread = {main: main.read_bytes()}, [main]
    while unread:
        file = unread.pop()
        for level, names in _imports(sources[file]):
            if level:
                start = file.parents[level - 1] if level <= len(file.parents) else root
            elif names[0] == own_package:
                start = root
            elif not installed and _lies_beside(main, names[0]):
                start = main.parent
            else:  # a library
                continue
            for found in _files_run_by(start, names):
                if found not in sources and found.is_relative_to(root):
                    sources[found] = found.read_bytes()
                    unread.append(found)
    by_path = {file.relative_to(root).as_posix(): source for file, source in sources.items()}
    source = by_path.pop(filename := main.relative_to(root).as_posix())
    return Plugin(filename, source, tuple(sorted(by_path.items())), installed, str(root))


def _imports(source: bytes) -> Iterator[tuple[int, list[str]]]:
    """Each name that an import may load, also inside functions, after its count of leading dots."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # running the file reports this, with its name and line
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            yield from ((node.level, [*module, alias.name]) for alias in node.names)
            if not module:  # in `from . import name`, the package itself may define the name
                yield node.level, ["__init__"]


def _lies_beside(main: Path, name: str) -> bool:
    """As in Python, a folder without `__init__.py` does not hide an installed library."""
    if name in (*sys.stdlib_module_names, "dabench"):
        return False
    if any(_files_run_by(main.parent, [name])):
        return True
    return (main.parent / name).is_dir() and not getattr(find_spec(name), "origin", None)


def _files_run_by(folder: Path, names: list[str]) -> Iterator[Path]:
    """Importing `a.b` runs `a/__init__.py`, then `a/b.py`."""
    for name in names:
        candidates = folder / name / "__init__.py", folder / f"{name}.py"
        yield from [file for file in candidates if file.is_file()][:1]
        folder /= name
