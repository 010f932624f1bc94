import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from dabench import __version__
from dabench.datasets.prepare.sizes import MEGABYTES, download_bytes
from dabench.datasets.registry import built_in_suites
from dabench.errors import InputError
from dabench.orchestrator.checks.generated import seconds_per_streamed_jpeg
from dabench.orchestrator.checks.timing import Pace, time_steps
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.execution.worker import run_job
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.estimate import duration
from dabench.orchestrator.grid.footprint import footprint
from dabench.orchestrator.grid.outlook import look_ahead
from dabench.orchestrator.grid.workload import workloads
from dabench.orchestrator.run import RunOptions, run
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from support.in_process import command

EXAMPLE = Path(__file__).parents[3] / "examples" / "my_method.py"


def test_every_file_that_dabench_downloads_has_a_size():
    files = {(s.name, f) for s in built_in_suites().values() for d in s.domains for f in d.files}
    assert [f.name for suite, f in files if f.urls and download_bytes(suite, f) is None] == []
    listed = {(suite, name) for suite, sizes in MEGABYTES.items() for name in sizes}
    assert listed <= {(suite, file.name) for suite, file in files}


def test_a_plan_folds_tasks_and_totals_what_is_missing(tmp_path):
    grid = "-m", "source_only", "-d", "rotated_mnist", "-d", "digits/mnist:usps", "--seeds", 2
    grid += "--workspace", tmp_path, "--data-dir", tmp_path
    text = command("grid", "plan", *grid).stdout
    [line] = (line for line in text.splitlines() if "6 of rotated_mnist" in line)
    assert line.split()[-2:] == ["12", "12"]
    assert "Download: about 19.9 MB" in text  # MNIST once, though both suites need it, and USPS
    assert len(json.loads(command("grid", "plan", *grid, "--json").stdout)["cells"]) == 7


def test_the_disk_estimate_is_near_what_a_trial_stores(plan, tmp_path, quickstart_data):
    found = plan("methods: [adda]\nset: {steps: 4, batch_size: 4, eval_every: 4}")
    estimate = footprint(found, workloads(found, found.trials), DataFolder(quickstart_data))
    Workspace(runs := tmp_path / "runs").create()
    run_job(Job(found.trials[0].spec, str(runs), str(quickstart_data), version=__version__))
    stored = sum(file.stat().st_size for file in runs.glob("trials/*/*"))
    assert estimate.workspace_bytes == pytest.approx(stored, rel=0.1)
    assert (estimate.download_bytes, estimate.data_bytes, estimate.not_counted) == (0, 0, [])


def test_hours_count_every_image_of_every_trial_that_is_missing_its_data(plan, tmp_path):
    found = plan("datasets: ['pacs/rest:sketch']\nseeds: 3\nset: {steps: 100}", data=tmp_path)
    [load] = workloads(found, [])
    assert Pace(1, 0, 0).seconds(load) == 3 * 100 * 32 * 4  # three sources and the target
    validation, sketches = 0.2 * (2048 + 2344 + 1670), 3929
    assert Pace(0, 1, 0).seconds(load) == pytest.approx(3 * 10 * (validation + sketches))
    assert Pace(1, 0, 0, streamed_jpeg=2).seconds(load) == Pace(1, 0, 0).seconds(load)


def test_hours_on_jpeg_stores_are_at_least_those_of_decoding(plan, tmp_path):
    [load] = workloads(plan("datasets: ['domainnet/rest:sketch']", data=tmp_path), [])
    assert Pace(1, 3, 0, streamed_jpeg=2).seconds(load) == Pace(2, 3, 0).seconds(load)
    assert seconds_per_streamed_jpeg(tmp_path, Hardware()) > 0


def test_a_grid_that_may_not_fit_on_the_disk_is_refused_before_any_download(tmp_path, monkeypatch):
    def fetch(*_):
        raise ConnectionError("it would download now")

    monkeypatch.setattr(DataFolder, "prepare", fetch)
    grid = load_grid(None, ["source_only"], ["digits/mnist:usps"], 10)
    places = Workspace(tmp_path / "runs"), DataFolder(tmp_path / "data")
    size = look_ahead(grid, *places, retry_failed=False).footprint
    needed = size.workspace_bytes + size.data_bytes  # they share a disk

    def run_with(free, **options):
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))
        run(grid, *places, RunOptions(**options))

    with pytest.raises(InputError, match=r"up to .* MB in .*data and .* MB in .*runs, .* free"):
        run_with(needed - 1)
    assert not list(tmp_path.iterdir())
    for free, options in (needed, {}), (0, {"ignore_disk": True}):
        with pytest.raises(ConnectionError):
            run_with(free, **options)


def test_timed_steps_find_a_slow_method_and_name_a_broken_one(plan, tmp_path):
    def timing(statement):
        line = "        weight = self"
        (tmp_path / "mine.py").write_text(
            EXAMPLE.read_text().replace(line, f"        {statement}\n{line}")
        )
        keys = "set: {steps: 1000, batch_size: 2}\nresources: {gpus: 0}"
        found = plan(f"methods: [min_entropy]\nplugins: [mine.py]\n{keys}", data=tmp_path)
        return time_steps(found, workloads(found, []), DataFolder(tmp_path), print)

    assert timing("__import__('time').sleep(0.02)").seconds > 1000 * 0.02
    assert timing("1 / 0").failures == [
        "min_entropy on lenet (ZeroDivisionError: division by zero)"
    ]


@pytest.mark.parametrize(
    ("native", "keys", "hinted"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"precision": "bfloat16"}, False),
        (True, {"backbone": "resnet8"}, False),
    ],
)
def test_bfloat16_is_advised_only_where_it_gains(monkeypatch, tmp_path, native, keys, hinted):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    keys = {"backbone": "resnet18", "image_size": 32} | keys
    grid = load_grid(None, ["source_only"], ["pacs/rest:sketch"], assignments=keys)
    hints = look_ahead(grid, Workspace(tmp_path), DataFolder(tmp_path), False).hints
    assert ["precision=bfloat16" in hint for hint in hints] == [True] * hinted


def test_a_duration_has_two_digits():
    assert [*map(duration, [8.14, 1234, 3600 * 123_456])] == [
        "8.1 seconds",
        "21 minutes",
        "120,000 hours",
    ]
