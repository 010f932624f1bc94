"""`make gpu-check`: the `cuda` tests, then dabench's speed beside the conventional script's.

It needs no data set or network, and only the packages of the training loop and pytest.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import torch

from benchmarks.throughput import (
    EVALUATIONS,
    Timing,
    Workload,
    features_per_second,
    time_dabench,
    time_script,
)
from dabench.orchestrator.checks.generated import GeneratedTask
from dabench.orchestrator.trial.hardware import Hardware

SCRIPT = "conventional script"
PRECISIONS = "bfloat16", "float32"
MOST_CORES = 16  # a container may show more cores than it may use
DIGITS = Workload(
    "LeNet",
    "dann",
    {"backbone": "lenet", "batch_size": 64},
    {"side": 28, "channels": 1, "train": 6000, "test": 2000},
    trial_steps=2000,
    timed_steps=300,
    together=4,
    compile="graphs",
)
PHOTOS = Workload(
    "ResNet-50",
    "source_only",
    {"backbone": "resnet50", "batch_size": 64, "augment": "domainbed"},
    {"side": 224, "channels": 3, "train": 1500, "test": 500},
    trial_steps=5000,
    timed_steps=40,
    together=1,
    compile="kernels",
)
# As on DomainNet: five sources, whose JPEG files are decoded for each batch.
STREAMED = replace(
    PHOTOS,
    title="ResNet-50 on JPEG",
    keys=PHOTOS.keys | {"batch_size": 32},
    images=PHOTOS.images | {"train": 300, "test": 100, "sources": 5, "encoding": "jpeg"},
    compile="none",
    streams=True,
    against_script=False,
)
VIT = replace(
    PHOTOS,
    title="ViT-B/16",
    keys=PHOTOS.keys | {"backbone": "vit_b_16"},
    compile="none",
    against_script=False,
)
# Small enough to try the command itself on a CPU, where ResNet-50 takes minutes to compile.
SHORT = (
    replace(
        DIGITS,
        keys=DIGITS.keys | {"batch_size": 4},
        images=DIGITS.images | {"train": 100, "test": 20},
        timed_steps=5,
        together=2,
    ),
    *(
        replace(
            work,
            keys=work.keys | {"batch_size": 4} | ({"backbone": "short_vit"} if work is VIT else {}),
            images=work.images | {"side": 32, "train": 20, "test": 10},
            timed_steps=2,
            compile="none",
        )
        for work in (PHOTOS, STREAMED, VIT)
    ),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), default="cuda", help="cpu: a short run"
    )
    parser.add_argument("--minutes", type=float, default=10, help="when to give up on what is left")
    options = parser.parse_args()
    started = time.monotonic()
    deadline = started + 60 * options.minutes
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} can use no GPU here. `dabench doctor` says why.")

    hardware = Hardware(options.device, min(torch.get_num_threads(), MOST_CORES))
    print(f"{hardware.name}, {hardware.threads} cores, torch {torch.__version__}", flush=True)
    unfinished = [] if _tests_pass(hardware, deadline) else ["the cuda tests"]
    with tempfile.TemporaryDirectory() as scratch:
        workloads = (DIGITS, PHOTOS, STREAMED, VIT) if hardware.device == "cuda" else SHORT
        unfinished += _measure(workloads, Path(scratch), hardware, deadline)
    print(f"\nTook {time.monotonic() - started:.0f} s.")
    if unfinished:
        sys.exit(f"Failed or ran out of time: {'; '.join(unfinished)}.")


def _tests_pass(hardware: Hardware, deadline: float) -> bool:
    # The rows below compile, so the slow test of compiling would add little for its time.
    options = ["-q", "-m", "cuda and not slow", f"--device={hardware.device}", "tests/gpu"]
    try:
        command = [sys.executable, "-m", "pytest", *options]
        return not subprocess.run(command, timeout=deadline - time.monotonic()).returncode
    except subprocess.TimeoutExpired:
        return False


def _measure(
    workloads: tuple[Workload, ...], scratch: Path, hardware: Hardware, deadline: float
) -> list[str]:
    """Prints each row as soon as it is known. Returns the names of the rows that are missing."""
    tasks = {w.title: GeneratedTask.write(scratch / w.title, **w.images) for w in workloads}
    print(
        f"\nTrials per hour are calculated from a timed start, step and evaluation ×{EVALUATIONS}."
    )
    for work in workloads:
        print(
            f"{work.title}: {work.method}, {work.keys['batch_size']} images of "
            f"{work.images['side']} pixels per domain, {work.trial_steps} steps per trial, "
            f"{work.together} at a time in dabench."
        )
    print(f"\n{'':34}{'step ms':>9}{'gain':>7}{'trials/h':>10}{'gain':>7}{'start s':>9}{'GiB':>6}")

    rows = [(work, SCRIPT, time_script) for work in workloads if work.against_script]
    forms = [(work, "none") for work in workloads]  # compiling takes longest, so it comes last
    forms += [(work, work.compile) for work in workloads if work.compile != "none"]
    for (work, compiled), precision in product(forms, PRECISIONS):
        form = precision if compiled == "none" else f"{precision}, {compiled}"
        timer = partial(time_dabench, deadline=deadline, precision=precision, compile=compiled)
        rows.append((work, form, timer))

    timings, missing = {}, []
    for work, form, timer in rows:
        try:
            timings[work.title, form] = timing = timer(work, tasks[work.title], hardware)
            text = _figures(timing, timings.get((work.title, SCRIPT)), work.trial_steps)
        except multiprocessing.TimeoutError:
            text = "out of time: raise --minutes"
        except Exception:  # the other rows are still worth having
            text = f"failed\n{traceback.format_exc()}"
        name = f"{work.title}, {form}"
        print(f"{name:34}{text}", flush=True)
        if (work.title, form) not in timings:
            missing.append(name)
    return missing + _measure_features(tasks[PHOTOS.title], hardware)


def _measure_features(task: GeneratedTask, hardware: Hardware) -> list[str]:
    try:
        speeds = {p: features_per_second(task, hardware, p) for p in PRECISIONS}
    except Exception:
        print(f"\nFrozen features failed\n{traceback.format_exc()}")
        return ["frozen features"]
    each = ", ".join(f"{speed:,.0f} in {precision}" for precision, speed in speeds.items())
    print(f"\nFrozen features of ResNet-50, in images a second: {each}.")
    return []


def _figures(timing: Timing, script: Timing | None, steps: int) -> str:
    trials, gains = timing.trials_per_hour(steps), ["", ""]
    if script:
        ratios = script.step_alone / timing.step_alone, trials / script.trials_per_hour(steps)
        gains = [f"{ratio:.1f}×" for ratio in ratios]
    memory = f"{timing.peak_bytes / 2**30:6.2f}" if timing.peak_bytes else ""
    speed = f"{1000 * timing.step_alone:9.2f}{gains[0]:>7}{trials:10.1f}{gains[1]:>7}"
    return f"{speed}{timing.start:9.1f}{memory}"


if __name__ == "__main__":
    main()
