"""Times `dabench leaderboard export` on large grids: python benchmarks/leaderboard.py

One short trial is trained. The grids are copies of it, with random scores.
"""

import itertools
import os
import random
import sys
import tempfile
import time
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

GRIDS = {  # methods, tasks, seeds and search samples
    "tasks": (10, 200, 5, 1),
    "search": (10, 10, 5, 20),
    "report": (10, 20, 3, 1),
}
EXPORTS = [("tasks", ".csv"), ("tasks", ".tex"), ("search", ".csv"), ("search", ".html")]
EXPORTS += [("report", ".html")]


def build(folder: Path) -> None:
    from dabench import __version__
    from dabench.orchestrator.execution.job import Job
    from dabench.orchestrator.execution.worker import run_job
    from dabench.orchestrator.grid.definition import Grid, Variant
    from dabench.orchestrator.grid.plan import plan_grid
    from dabench.orchestrator.workspace.data_folder import DataFolder
    from dabench.orchestrator.workspace.records import GridRecord
    from dabench.orchestrator.workspace.workspace import Workspace

    workspace, data = Workspace(folder), DataFolder(folder / "data")
    workspace.create()
    grid = Grid(methods=(Variant("dann", {"steps": 20}),), datasets=("quickstart",))
    (trial,) = plan_grid(grid, data, fetch=True).trials
    run_job(Job(trial.spec, str(workspace), data.folder.uri, version=__version__))
    result, draw = workspace.result(trial.spec.id), random.Random(0).uniform
    for index in range(10_000):
        history = [
            replace(point, source_val=draw(90, 99), target={"accuracy": draw(50, 90)})
            for point in result.history
        ]
        (copy := folder / "trials" / f"copy{index}").mkdir()
        (copy / "result.json").write_bytes(replace(result, history=history).to_json())
        for name in result.files.values():
            (copy / name).hardlink_to(folder / "trials" / trial.spec.id / name)
    for name, shape in GRIDS.items():
        places = enumerate(itertools.product(*map(range, shape)))
        entries = [
            replace(
                trial.entry,
                trial_id=f"copy{index}",
                method=f"method{method}" if method else "source_only",
                hparams={**trial.entry.hparams, "setting": "da" if method else "dg"},
                task=f"source:target{task}",
                seed=seed,
                sample=sample,
            )
            for index, (method, task, seed, sample) in places
        ]
        workspace.save_grid(GridRecord(name, "source_val", entries))


def measure(folder: Path, name: str, suffix: str) -> str:
    output, program = folder / f"out{suffix}", str(Path(sys.executable).with_name("dabench"))
    command = ["leaderboard", "export", name, "-o", str(output), "--workspace", str(folder)]
    started = time.perf_counter()
    _, status, used = os.wait4(os.posix_spawn(program, [program, *command], os.environ), 0)
    if status:
        raise SystemExit(f"dabench {' '.join(command)} failed.")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"{' × '.join(map(str, GRIDS[name])):20}{suffix:7}"
        f"{used.ru_utime + used.ru_stime:5.1f} s of CPU{time.perf_counter() - started:6.1f} s"
        f"{peak / 1e6:6.0f} MB at most{output.stat().st_size / 1e6:6.1f} MB written"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        # In a process of its own, or the exports would inherit its peak memory.
        builder = get_context("spawn").Process(target=build, args=[Path(temporary)])
        builder.start()
        builder.join()
        print("methods × tasks × seeds × samples")
        for export in EXPORTS:
            print(measure(Path(temporary), *export), flush=True)
