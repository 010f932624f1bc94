"""`grid export`: one grid as a small workspace in a zip file, without weights, images or paths."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ruamel.yaml import YAML
from safetensors.numpy import load, save

from dabench.grouping import grouped
from dabench.orchestrator.display.formats import to_markdown
from dabench.orchestrator.display.view import lay_out
from dabench.orchestrator.grid.status import unfinished
from dabench.orchestrator.grid.stored import RUN_AGAIN, file_and_flags
from dabench.orchestrator.housekeeping.bundle.checked import read_grid, read_plugin_text, read_trial
from dabench.orchestrator.housekeeping.bundle.paths import (
    grid_without_paths,
    paths_in,
    result_without_paths,
)
from dabench.orchestrator.housekeeping.bundle.readme import readme
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.grid import Entry, GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.report.features import OVERVIEW, overview
from dabench.orchestrator.selection import AGREEMENT
from dabench.orchestrator.workspace.parts import plugins_of, plugins_of_grid
from dabench.orchestrator.workspace.plugin_texts import save_plugins
from dabench.orchestrator.workspace.storage import write_file
from dabench.orchestrator.workspace.workspace import Workspace

READ = "predictions", "features", OVERVIEW  # of a trial's files; all that a report needs
JUDGED = "probabilities", "probed"  # what a verdict reads besides, with the features whole


def export_grid(workspace: Workspace, name: str | None, archive: Path) -> list[str]:
    """Returns warnings. A failed export leaves an earlier archive as it was."""
    grid = read_grid(workspace, name)
    with tempfile.TemporaryDirectory(prefix="dabench-bundle-") as staging:
        warnings = _fill(Path(staging, grid.name), grid, workspace)
        zipped = shutil.make_archive(f"{staging}/bundle", "zip", staging, grid.name)
        write_file(archive, Path(zipped).read_bytes())
    return warnings


def _fill(folder: Path, stored: GridRecord, workspace: Workspace) -> list[str]:
    grid, weights_files = grid_without_paths(stored)
    (bundle := Workspace(folder)).create()
    specs = _copy_trials(stored, workspace, bundle)
    warnings = _copy_plugins(stored, specs, workspace, bundle)
    bundle.save_grid(grid)
    (tables := Tables.load(bundle, grid.name)).save(bundle)
    keys, flags = file_and_flags(grid.definition)
    page = readme(grid, specs, tables.results, flags, weights_files)
    bundle.folder.write("README.md", page.encode())
    bundle.folder.write("leaderboard.md", to_markdown(lay_out(tables)).encode())
    if grid.definition:
        YAML().dump({"name": grid.name, **keys}, folder / "grid.yaml")
    else:
        warnings.append(f"An earlier dabench ran {grid.name}, so it has no grid file. {RUN_AGAIN}")
    if failures := unfinished(grid, tables.results):
        warnings.append(f"{len(failures)} of {len(tables.results)} trials did not finish.")
    return warnings + _paths_left(folder, grid)


def _copy_trials(grid: GridRecord, workspace: Workspace, bundle: Workspace) -> list[TrialSpec]:
    specs, entries = [], defaultdict[str, list[Entry]](list)
    for entry in grid.entries:
        entries[entry.trial_id].append(entry)
    # A bundle lacks the files that later rules read, so it gets those rules' scores now.
    scored = Tables.load(workspace, grid.name).results
    mapped = _mapped(grid, scored)
    judged = grid.selection == AGREEMENT or bool(grid.labels)
    for trial_id, places in entries.items():
        trial = read_trial(workspace, trial_id, places, READ + JUDGED if judged else READ)
        result, files = result_without_paths(trial.result), dict(trial.files)
        late = scored[trial_id]
        if result.final and late.final:
            result = replace(result, history=late.history, label_free_scores=late.label_free_scores)
        if not judged and (features := files.pop("features.safetensors", None)):
            files[f"{OVERVIEW}.safetensors"] = save(overview(load(features), trial_id in mapped))
        if trial.spec:
            bundle.save_spec(trial.spec)
            specs.append(trial.spec)
        if result.final:
            bundle.finish(trial_id, result, files)
        elif result.status != "pending":
            bundle.save_attempt(trial_id, result)
    return specs


def _mapped(grid: GridRecord, results: Mapping[str, Result]) -> set[str]:
    """The trials whose features a report may draw: each configuration's first finished seed."""
    done = (entry for entry in grid.entries if results[entry.trial_id].status == "done")
    samples = grouped(done, lambda e: (e.suite, e.task, e.method, e.variant, e.sample))
    return {min(seeds, key=lambda entry: entry.seed).trial_id for seeds in samples}


def _copy_plugins(
    grid: GridRecord, specs: list[TrialSpec], workspace: Workspace, bundle: Workspace
) -> list[str]:
    warnings = []
    for folder in plugins_of_grid(grid).union(*map(plugins_of, specs)):
        if plugin := read_plugin_text(workspace, folder):
            save_plugins(bundle, [plugin])
        else:
            warnings.append(f"The workspace lacks the text of one of the plugins. {RUN_AGAIN}")
    return list(dict.fromkeys(warnings))


def _paths_left(folder: Path, grid: GridRecord) -> list[str]:
    """A path in a plugin's text or in one of its keys is part of the trials' ids."""
    files = [*folder.glob("plugins/**/*.py"), folder / "grids" / grid.name / "grid.json"]
    return [
        f"The bundle's {file.relative_to(folder)} holds the path {path}. "
        "Removing it would change the trials' ids."
        for file in files
        for path in dict.fromkeys(paths_in(file.read_bytes()))
    ]
