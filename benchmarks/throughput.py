"""Times the parts of one trial on generated images, in dabench and in the conventional script."""

import multiprocessing
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Barrier
from typing import Any

from benchmarks.conventional import Script, ScriptOptions
from benchmarks.folders import write_folders
from dabench.datasets.loading import batches
from dabench.methods.networks.backbones import offer
from dabench.methods.plugins.backbones import backbones_of
from dabench.methods.plugins.source import read_plugin
from dabench.orchestrator.checks.generated import GeneratedTask
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.frozen import tables_of
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training
from dabench.orchestrator.trial.parts import split
from dabench.orchestrator.trial.vector_files import FILE_ROWS

EVALUATIONS = 10  # per trial, as in a grid
WARM_UP_STEPS = 4  # these pay for compiling, and for cuDNN's choice of kernels


@dataclass(frozen=True)
class Workload:
    title: str
    method: str
    keys: dict[str, Any]
    images: dict[str, Any]  # the arguments of `GeneratedTask.write`
    trial_steps: int
    timed_steps: int
    together: int  # trials that share the device
    compile: str  # the value of that key to try
    streams: bool = False  # as a domain does that is too large for the device
    against_script: bool = True


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    start: float  # all that a trial pays once
    evaluation: float
    step: float  # while the other trials run too
    step_alone: float
    together: int = 1
    peak_bytes: int = 0

    def trials_per_hour(self, steps: int) -> float:
        trial = self.start + steps * self.step + EVALUATIONS * self.evaluation
        return 3600 * self.together / trial


def time_script(work: Workload, task: GeneratedTask, hardware: Hardware) -> Timing:
    """One process per trial and one trial at a time, with the cores given to its loaders."""
    spec, folder = task.spec(work.method, **work.keys), task.data_dir / "folders"
    photo_size = spec.loop.image_size if spec.hparams.backbone == "resnet50" else 0
    write_folders(split(spec, task.data_dir), folder, "jpg" if photo_size else "png", 5)
    workers = hardware.threads // (2 if work.method == "dann" else 1)
    options = ScriptOptions(work.method, str(folder), spec.loop.batch_size, False, 1, workers)
    options = replace(options, device=hardware.device, photo_size=photo_size)
    seconds = hardware.seconds

    imports = f"import torch, benchmarks.conventional; torch.ones(1, device='{hardware.device}')"
    with replace(hardware, threads=1).configured(deterministic=False):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", imports], check=True)
        script = Script(options)
        seconds(script.take_step, WARM_UP_STEPS)
        loaders = [script.loader(part, training=False) for part in ("validation", "scored")]
        first = seconds(lambda: list(map(script.accuracy, loaders)))
        start = time.perf_counter() - started
        evaluation = seconds(lambda: list(map(script.accuracy, loaders)))
        seconds(script.take_step, 2 * workers + 1)  # uses up the batches that were loaded ahead
        step = seconds(script.take_step, work.timed_steps)
    return Timing(start - min(first, evaluation), evaluation, step, step)


def time_dabench(
    work: Workload, task: GeneratedTask, hardware: Hardware, deadline: float, **keys: str
) -> Timing:
    """In warm worker processes, as in a grid. Raises `multiprocessing.TimeoutError` if late."""
    _offer_vits()
    specs = [task.spec(work.method, steps=10**6, **work.keys | keys | own) for own in (_EAGER, {})]
    share = replace(hardware, threads=max(hardware.threads // work.together, 1))
    job = partial(_time_trial, *specs, task.data_dir, share, work)
    context = multiprocessing.get_context("spawn")
    with context.Pool(work.together, _keep_barrier, [context.Barrier(work.together)]) as pool:
        answers = pool.imap_unordered(job, range(work.together))
        timings = [answers.next(deadline - time.monotonic()) for _ in range(work.together)]
    slowest = map(max, zip(*(vars(timing).values() for timing in timings), strict=True))
    return replace(Timing(*slowest), together=work.together)


def features_per_second(task: GeneratedTask, hardware: Hardware, precision: str) -> float:
    """Of a frozen ResNet-50, from the stored images to their features."""
    weights = task.random_weights("resnet50")
    spec = task.spec(
        "source_only", backbone="resnet50", weights=weights, frozen=True, precision=precision
    )
    table = tables_of(spec, 3)[0]
    extract, store = (
        table.extractor.load(task.data_dir, hardware.device),
        table.store(task.data_dir),
    )
    extract(store, rows := range(min(len(store), FILE_ROWS)))
    return len(rows) / hardware.seconds(lambda: extract(store, rows), 3)


_EAGER = {"compile": "none"}
_barrier: Barrier


def _offer_vits() -> None:
    offer(backbones_of(read_plugin(Path(__file__).with_name("vit.py"))))


def _keep_barrier(barrier: Barrier) -> None:
    """A barrier can reach a process only when that process starts."""
    global _barrier
    _barrier = barrier


def _time_trial(
    earlier: TrialSpec,
    spec: TrialSpec,
    data_dir: Path,
    hardware: Hardware,
    work: Workload,
    rank: int,
) -> Timing:
    seconds, steps = hardware.seconds, work.timed_steps
    _offer_vits()
    if work.streams:
        batches.RESIDENT_BYTES = 0  # this process ends with the row
    with hardware.configured(deterministic=False):
        warming = Training(earlier, data_dir, hardware)  # stands for the worker's earlier trials
        warming.take_step()
        warming.evaluate()
        del warming
        _barrier.wait()
        hardware.reset_peak_memory()
        started = time.perf_counter()
        training = Training(spec, data_dir, hardware)
        seconds(training.take_step, WARM_UP_STEPS)
        start = time.perf_counter() - started
        _barrier.wait()
        step, evaluation = seconds(training.take_step, steps), seconds(training.evaluate)
        start += seconds(training.outputs)
        _barrier.wait()
        alone = seconds(training.take_step, steps) if rank == 0 else 0
    return Timing(start, evaluation, step, alone, peak_bytes=hardware.peak_memory())
