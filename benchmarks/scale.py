"""`grid plan` and `leaderboard export` over 10,000 trials: copies of one that really ran."""

import os
import statistics
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.bench import Bench
from dabench import __version__
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.execution.worker import run_job
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace


def main(bench: Bench) -> None:
    grid = bench.write_grid(
        "large",
        methods=["source_only", "dann", "adda", "dsn"],
        datasets=["digits/mnist:usps", "digits/usps:mnist"],
        seeds=5,
        search={"samples": 250},
        set={"steps": 10},
    )
    folder = bench.scratch / "large"
    trials = _fill(bench, grid, folder)
    for command in ("grid", "plan", grid), ("leaderboard", "export", "-o", folder / "out.csv"):
        times, peaks = zip(
            *(_run(bench, folder, command) for _ in range(bench.rounds or 3)), strict=True
        )
        print(
            f"{command[0]} {command[1]} over {trials:,} trials: {statistics.median(times):.1f} s "
            f"({min(times):.1f}–{max(times):.1f}), {max(peaks) / 1e9:.2f} GB. target ≤ 5 s, 1 GB",
            flush=True,
        )


def _fill(bench: Bench, grid: Path, folder: Path) -> int:
    plan, workspace = plan_grid(load_grid(grid), DataFolder(bench.data), True), Workspace(folder)
    workspace.create()
    first, *others = (trial.spec for trial in plan.trials)
    run_job(Job(first, str(folder), str(bench.data), version=__version__))
    for spec in others:
        (folder / "trials" / spec.id).mkdir()
        for file in (folder / "trials" / first.id).iterdir():
            os.link(file, folder / "trials" / spec.id / file.name)
    workspace.save_grid(plan.record)
    Tables.load(workspace).save(workspace)
    return len(plan.trials)


def _run(bench: Bench, workspace: Path, command: tuple) -> tuple[float, int]:
    """Its time and peak memory. A child's own high-water mark would start at its parent's."""
    started, process, peak = time.perf_counter(), bench.start(workspace, *command), 0
    while process.poll() is None:
        time.sleep(0.02)
        with suppress(psutil.Error):
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
    if process.returncode:
        raise RuntimeError(workspace.with_suffix(".log").read_text())
    return time.perf_counter() - started, peak
