"""Takes the paths of the author's machine out of the records that go into a bundle."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from dabench.methods.networks.backbones import CLIP, HF
from dabench.orchestrator.grid.stored import ORIGINAL_PLUGINS
from dabench.orchestrator.records.checksum import load_checked
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.workspace.pretrained import WEIGHTS_FILE

PREFIX = f"^(?:{HF}|{CLIP})"  # of a backbone that may name a folder
IN_VARIANT = rf"(?<=\bweights=){WEIGHTS_FILE}(?=, |\)?$)"
# The start of /a, ~/a, ../a or s3://a. The slash in `loss/task` or `1 / 2` starts no path.
PATH_START = r"(?<![\w/])(?:~|\.\.?|\w+:/)?/[\w.]"
QUOTED_PATH = r"""["'=]((?:~|/[\w.-]+)/[^"'\n]+)"""


def grid_without_paths(grid: GridRecord) -> tuple[GridRecord, list[str]]:
    """Also returns the names in the bundle of the weights files and folders that it was given."""
    names: dict[str, str] = {}
    backbones = {str(entry.given.get("backbone")) for entry in grid.entries}
    folders = sorted(re.sub(PREFIX, "", name) for name in backbones if re.match(f"{PREFIX}/", name))

    def rename(path: str) -> str:
        if path not in names:
            # Two files of one name must stay apart, or their rows would become one row.
            name = f"weights/{PurePath(path).name}"
            is_taken = name in names.values()
            names[path] = f"weights/{len(names) + 1}/{PurePath(path).name}" if is_taken else name
        return names[path]

    def clean(value: Any, key: str) -> Any:
        if key == "hparams":  # these are part of a trial's id
            return value
        if isinstance(value, dict):
            return {name: clean(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [clean(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if (key := key.rpartition(".")[2]) == "backbone":
            prefix = CLIP if value.startswith(CLIP) else HF
            return prefix + rename(folder) if (folder := _folder_of(value, folders)) else value
        pattern = f"^{WEIGHTS_FILE}$" if key == "weights" else IN_VARIANT
        return re.sub(pattern, lambda found: rename(found[0]), value)

    record = load_checked(grid.to_json())
    record["definition"].pop(ORIGINAL_PLUGINS, None)
    return GridRecord.from_json(json.dumps(clean(record, "")).encode()), list(names.values())


def _folder_of(backbone: str, folders: Sequence[str]) -> str | None:
    """The folder that a typed backbone names, if any. `folders` are the grid's, as full paths."""
    place = re.sub(PREFIX, "", backbone)
    if place == backbone and "/" not in place:
        return None
    end = "/" + "/".join(part for part in PurePath(place).parts if part not in ("/", "~", ".."))
    by_its_form = place if place.startswith(("/", "~", ".")) else None
    return next((folder for folder in folders if folder.endswith(end)), by_its_form)


def result_without_paths(result: Result) -> Result:
    """An error is cut at its first path, because the end of a path with spaces cannot be told."""
    error = re.sub(f"{PATH_START}.*", "…", result.error, flags=re.DOTALL)
    return replace(result, error=error, traceback="")


def paths_in(text: bytes) -> Iterator[str]:
    """The absolute paths in the quoted strings of a plugin or a record."""
    return (found[1] for found in re.finditer(QUOTED_PATH, text.decode(errors="replace")))
