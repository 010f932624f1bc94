"""dabench from Python. Each function does what the command of the same name does."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import pandas as pd

from dabench.orchestrator import run as runner
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR, DEFAULT_WORKSPACE
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.items import Item
from dabench.orchestrator.grid.status import unfinished
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.classifier import Classifier
from dabench.orchestrator.model.predict import find_images, label_images
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.model.winners import Winner, find_winners
from dabench.orchestrator.workspace.changed_data import changed_data_notes
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace

Place = str | Path


def run(
    grid: Place | None = None,
    *,
    methods: Item | Sequence[Item] = (),
    datasets: Item | Sequence[Item] = (),
    seeds: int | Sequence[int] | None = None,
    samples: int | None = None,
    set: Mapping[str, Any] | None = None,
    selection: str | None = None,
    plugins: Place | Sequence[Place] = (),
    name: str | None = None,
    workspace: Place | None = None,
    data_dir: Place | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    baselines: bool | None = None,
    retry_failed: bool = False,
    ignore_disk: bool = False,
    in_process: bool = False,
) -> pd.DataFrame:
    """Train a grid's missing trials, and return its leaderboard. Arguments override the file."""
    loaded = load_grid(
        grid,
        _many(methods),
        _many(datasets),
        seeds,
        set,
        name,
        samples,
        selection,
        _many(plugins),
        baselines,
    )
    options = runner.RunOptions(
        address=address or os.environ.get("RAY_ADDRESS"),
        tracking_uri=tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"),
        retry_failed=retry_failed,
        ignore_disk=ignore_disk,
        in_process=in_process,
    )
    data = DataFolder(_data_dir(data_dir))
    tables = runner.run(loaded, _workspace(workspace), data, options)
    if failures := unfinished(tables.grid, tables.results):
        warnings.warn(
            f"{len(failures)} of {len(tables.results)} trials did not finish; dabench.trials() "
            f"lists them. The first: {failures[0].error or failures[0].status}",
            stacklevel=2,
        )
    return tables.under()


def leaderboard(
    *names: str,
    selection: str | None = None,
    baseline: str | None = None,
    details: bool = False,
    workspace: Place | None = None,
    data_dir: Place | None = None,
) -> pd.DataFrame:
    """Grids' leaderboard under any rule. By default, the grid run last and its own rule."""
    store = _workspace(workspace)
    tables = Tables.load(store, *names).against(baseline)
    for note in changed_data_notes(store, tables.grid, tables.results, _data_dir(data_dir)):
        warnings.warn(note, stacklevel=2)
    return tables.under(selection, details)


def trials(name: str | None = None, *, workspace: Place | None = None) -> pd.DataFrame:
    """A row for each of a grid's trials."""
    return Tables.load(_workspace(workspace), name).trials


def winners(
    name: str | None = None, *, selection: str | None = None, workspace: Place | None = None
) -> pd.DataFrame:
    """The trial and step that a rule chooses, for each task, method and seed."""
    found = find_winners(Tables.load(_workspace(workspace), name), selection)
    return pd.DataFrame(map(astuple, found), columns=[field.name for field in fields(Winner)])


def load_model(
    trial_id: str,
    *,
    selection: str | None = None,
    plugins: Place | Sequence[Place] = (),
    workspace: Place | None = None,
) -> Classifier:
    """A trial's model: a torch module from uint8 images to probabilities of its `classes`."""
    trained = load_trained(_workspace(workspace), trial_id, selection, _many(plugins))
    for warning in trained.warnings:
        warnings.warn(warning, stacklevel=2)
    return trained.classifier


def predict(
    model: Classifier,
    images: Place | Sequence[Place],
    *,
    skip_unreadable: bool = False,
    data_dir: Place | None = None,
) -> pd.DataFrame:
    """`path`, `label` and `confidence` for each of these files, and each image in these folders."""
    files, data = find_images(_many(images)), DataFolder(_data_dir(data_dir))
    table, skipped = label_images(model, files, skip_unreadable, data_dir=data.local)
    for cause in skipped:
        warnings.warn(f"Skipped {cause}", stacklevel=2)
    return table


def _workspace(place: Place | None) -> Workspace:
    return Workspace(place or os.environ.get("DABENCH_WORKSPACE") or DEFAULT_WORKSPACE)


def _data_dir(place: Place | None) -> Place:
    return place or os.environ.get("DABENCH_DATA") or DEFAULT_DATA_DIR


def _many(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path | Mapping) else list(given)
