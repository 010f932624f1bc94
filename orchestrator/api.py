"""dabench from Python. Each function does what the command of the same name does."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from PIL import Image

from dabench.errors import InputError
from dabench.orchestrator import run as runner
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR, DEFAULT_WORKSPACE, SHEET_LENGTH
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.items import Item
from dabench.orchestrator.grid.status import unfinished
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.classifier import Classifier
from dabench.orchestrator.model.predict import as_file, find_images, label_images
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.verdict.recommendation import marked_winners, recommend
from dabench.orchestrator.verdict.spot_check import SpotCheck
from dabench.orchestrator.workspace.changed_data import changed_data_notes
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace

Place = str | Path


def run(
    grid: Place | Mapping[str, Any] | None = None,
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
    labels: Place | None = None,
    retry_failed: bool = False,
    ignore_disk: bool = False,
    in_process: bool = False,
) -> pd.DataFrame:
    """Train a grid's missing trials, and return its leaderboard.

    `grid` is a file, a built-in grid's name, or a dict with a file's keys. Arguments override it.
    """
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
        labels,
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
    found = marked_winners(Tables.load(_workspace(workspace), name), selection)
    return pd.DataFrame(map(vars, found))


def verdict(name: str | None = None, *, workspace: Place | None = None) -> pd.DataFrame:
    """For each task, the model to use and whether it is reliable."""
    return pd.DataFrame(map(vars, recommend(Tables.load(_workspace(workspace), name))))


def check(
    name: str | None = None,
    *,
    output: Place | None = None,
    labels: Place | None = None,
    count: int = SHEET_LENGTH,
    dataset: str | None = None,
    selection: str | None = None,
    workspace: Place | None = None,
    data_dir: Place | None = None,
) -> pd.DataFrame:
    """With `labels`, each winner's score on them. Otherwise the images to label."""
    if output and labels:
        raise InputError("Give either `output`, to pick images, or `labels`, to score them.")
    data = DataFolder(_data_dir(data_dir))
    spot_check = SpotCheck(_workspace(workspace), data, name, dataset, selection)
    if not labels:
        return spot_check.sheet(count, Path(output).expanduser() if output else None)
    scores, notes = spot_check.score(Path(labels).expanduser())
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return pd.DataFrame(map(vars, scores))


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
    images: Place | Image.Image | Sequence[Place | Image.Image],
    *,
    skip_unreadable: bool = False,
    data_dir: Place | None = None,
) -> pd.DataFrame:
    """`path`, `label` and `confidence` for these files, folders and PIL images, in their order."""
    data = DataFolder(_data_dir(data_dir))
    with TemporaryDirectory() as scratch:
        given = enumerate(_many(images))
        files = find_images(as_file(image, Path(scratch, str(at))) for at, image in given)
        table, skipped = label_images(model, files, skip_unreadable, data_dir=data.local)
        table["path"] = table.path.mask(table.path.str.startswith(scratch), "")
    for cause in skipped:
        warnings.warn(f"Skipped {cause}", stacklevel=2)
    return table


def _workspace(place: Place | None) -> Workspace:
    return Workspace(place or os.environ.get("DABENCH_WORKSPACE") or DEFAULT_WORKSPACE)


def _data_dir(place: Place | None) -> Place:
    return place or os.environ.get("DABENCH_DATA") or DEFAULT_DATA_DIR


def _many(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path | Mapping | Image.Image) else list(given)
