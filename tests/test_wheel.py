"""The wheel, which cluster nodes install, holds the whole package and runs."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from dabench.source import source_digest

ROOT = Path(__file__).parents[1]
FOLDERS = "datasets", "methods", "orchestrator"
SCRIPT = """
import json, dabench, dabench.source
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.trial.loop import train
from dabench.orchestrator.workspace.data_folder import DataFolder

data = DataFolder({data!r})
plan = plan_grid(load_grid("quickstart", assignments={{"steps": 2}}), data)
steps = train(plan.trials[0].spec, data.local).step
print(json.dumps([dabench.__file__, dabench.source.source_digest(), steps]))
"""


@pytest.mark.slow
@pytest.mark.ci
def test_the_wheel_holds_every_file_and_trains_a_trial(tmp_path, quickstart_data):
    clone, site = tmp_path / "clone", tmp_path / "site"
    clutter = shutil.ignore_patterns("__pycache__", "*.egg-info", ".DS_Store")
    for name in (*FOLDERS, "src"):
        shutil.copytree(ROOT / name, clone / name, symlinks=True, ignore=clutter)
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, clone)
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        clone,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site)
        packed = set(wheel.namelist())

    files = (path for name in FOLDERS for path in (clone / name).rglob("*") if path.is_file())
    assert {f"dabench/{path.relative_to(clone)}" for path in files} <= packed
    assert {name.split("/")[0].split("-")[0] for name in packed} == {"dabench"}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(data=str(quickstart_data))],
        cwd=site,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [str(site / "dabench/__init__.py"), source_digest(), 2]
