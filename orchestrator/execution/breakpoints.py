"""A Ray worker has no terminal, so it skips a plugin's `breakpoint()`. The driver says so."""

import ast
import sys
from collections.abc import Iterable

from dabench.methods.plugins.source import Plugin


def breakpoint_warnings(plugins: Iterable[Plugin]) -> list[str]:
    return [
        f"{path}, line {line}: Ray's workers skip breakpoint(). To stop there, press Ctrl-C and "
        "run again with --in-process."
        for plugin in plugins
        for path, source in plugin.files.items()
        for line in _breakpoint_lines(source)
    ]


def skip_breakpoints() -> None:
    """Ray's own hook could open a port, and wait for a remote debugger that never comes."""
    sys.breakpointhook = lambda *arguments, **options: None


def _breakpoint_lines(source: bytes) -> list[int]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a plugin may never import this file
        return []
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return sorted(f.lineno for f in calls if isinstance(f, ast.Name) and f.id == "breakpoint")
