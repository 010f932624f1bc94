"""Runs a plugin from its text.

Its modules load under a package name of their own, made from the plugin's hash. So two plugins
may each have a `helper.py`, and a long-lived worker never reuses an older version of one.
"""

import builtins
import linecache
import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from dabench.errors import InputError
from dabench.methods.plugins.source import Plugin, module_name


def run_plugin(plugin: Plugin) -> ModuleType:
    """Returns the module of the plugin's main file."""
    if plugin.installed:
        _check_installed_copy(plugin)
    importer = _Importer(plugin)
    sys.meta_path.insert(0, importer)
    try:
        return import_module(importer.main)
    except (Exception, SystemExit) as error:
        own = {str(Path(plugin.folder, path)): path for path in plugin.files}
        frames = [frame for frame in extract_tb(error.__traceback__) if frame.filename in own]
        place = f" ({own[frames[-1].filename]}, line {frames[-1].lineno})" if frames else ""
        raise InputError(
            f"{plugin.filename} raised {type(error).__name__}: {error}{place}"
        ) from error


def _check_installed_copy(plugin: Plugin) -> None:
    """An installed package may hold more than Python files, so each node imports its own copy."""
    for path, source in plugin.modules:
        try:
            same = Path(str(import_module(module_name(path)).__file__)).read_bytes() == source
        except ImportError:  # the plugin may do without it; if not, running the plugin says so
            continue
        if not same:
            raise InputError(
                f"This machine's {path} is not the driver's. Install the same version."
            )


class _Importer(MetaPathFinder, Loader):
    def __init__(self, plugin: Plugin) -> None:
        self._plugin, self._top = plugin, f"dabench_plugin_{plugin.sha256[:16]}"
        self._home = ".".join([self._top, *plugin.package])  # the package of the main file
        modules = () if plugin.installed else plugin.modules
        self._paths = {f"{self._top}.{module_name(path)}": path for path, _ in modules}
        self._redirects = bool(modules)
        self.main = f"{self._top}.{module_name(plugin.filename)}"
        if self._holds(self.main) and not plugin.filename.endswith("__init__.py"):
            self.main += "_main"  # a package beside the main file has the same name
        self._paths[self.main] = plugin.filename

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not self._holds(name):
            return None
        spec = ModuleSpec(name, self)
        if name not in self._paths or self._paths[name].endswith("__init__.py"):
            # What was not sent, such as a compiled extension, may still be on this machine's disk.
            folder = Path(self._plugin.folder, *name.split(".")[1:])
            spec.submodule_search_locations = [str(folder)] if name in self._paths else []
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if (path := self._paths.get(module.__name__)) is None:  # a folder without `__init__.py`
            return
        source, module.__file__ = self._plugin.files[path], str(Path(self._plugin.folder, path))
        code = compile(source, module.__file__, "exec")
        # Tracebacks read lines from here. With no modification time, they never look at the disk.
        lines = decode_source(source).splitlines(keepends=True)
        linecache.cache[module.__file__] = len(source), None, lines, module.__file__
        if self._plugin.installed:
            module.__package__, module.__spec__ = ".".join(self._plugin.package), None
        if self._redirects:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(code, vars(module))

    def _import(
        self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """The `import` statement of a plugin's files: the plugin's own modules come first."""
        first = name.partition(".")[0]
        parent = self._top if [first] == self._plugin.package[:1] else self._home
        if level or first == "dabench" or not self._holds(f"{parent}.{first}"):
            return builtins.__import__(name, scope, local, fromlist, level)
        imported = builtins.__import__(f"{parent}.{name}", scope, local, fromlist)
        return imported if fromlist else sys.modules[f"{parent}.{first}"]

    def _holds(self, name: str) -> bool:
        return any(f"{own}.".startswith(f"{name}.") for own in self._paths)
