"""A grid's definition as its record stores it, for `grid export` and `grid winners`.

It has the keys of a grid file, and the three keys below.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import TypeAdapter

from dabench.methods.plugins.source import Plugin
from dabench.orchestrator.grid.definition import FILE_KEYS, Grid
from dabench.orchestrator.grid.items import as_item
from dabench.orchestrator.grid.search import Search
from dabench.orchestrator.workspace.plugin_texts import plugin_folder

SET_FLAGS = "--set"  # unlike a file's `set`, these override a variant's own keys
DATASET_FLAGS = "-d"  # these pick tasks from a file that also gives keys to other datasets
ORIGINAL_PLUGINS = "original_plugins"  # where the user keeps them; a bundle leaves this out
# The remedy for a grid whose record has no definition.
RUN_AGAIN = (
    "Repeat its `grid run` command, and try again. Check with `grid plan` first, "
    "because a trial whose numbers have changed since then is trained again."
)


def store_definition(grid: Grid, plugins: Iterable[Plugin]) -> dict[str, Any]:
    """The plugins are named by their copies in the workspace."""
    own_keys = dict(grid.dataset_keys)
    listed = dict.fromkeys([*grid.datasets, *own_keys])
    written = TypeAdapter(Grid).dump_python(
        grid, include=set(FILE_KEYS) - {"name"}, exclude_none=True, warnings=False
    )
    definition = written | {
        "datasets": [as_item(name, own_keys.get(name, {})) for name in listed],
        "search": written["search"] if grid.search != Search() else None,
        "plugins": [f"{plugin_folder(plugin.sha256)}/{plugin.filename}" for plugin in plugins],
        ORIGINAL_PLUGINS: [str(path.resolve()) for path in grid.plugins],
        SET_FLAGS: dict(grid.flags),
        DATASET_FLAGS: grid.datasets if own_keys.keys() - set(grid.datasets) else (),
    }
    given = {key: value for key, value in definition.items() if value or value is False}
    return json.loads(json.dumps(given, default=str))  # from Python, a value may be NumPy's


def file_and_flags(definition: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """A grid file's keys, and the arguments that `grid run` takes after that file."""
    keys, flags = dict(definition), []
    for dataset in keys.pop(DATASET_FLAGS, ()):
        flags += [DATASET_FLAGS, dataset]
    for key, value in keys.pop(SET_FLAGS, {}).items():
        flags += [SET_FLAGS, f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return keys, flags
