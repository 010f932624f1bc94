"""One digit trial in both forms: as a dabench spec, and as the folders that a script reads."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.bench import Bench
from benchmarks.conventional import Script, ScriptOptions
from benchmarks.folders import write_folders
from dabench.datasets.registry import find_tasks
from dabench.datasets.store.store import read_manifest
from dabench.methods import find_method
from dabench.methods.registry import settings_class
from dabench.orchestrator.records.hparams import LoopSettings
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.parts import split


def digit_spec(bench: Bench, method: str, task: str, **keys: Any) -> TrialSpec:
    """Built without the planner, so that a GPU machine needs neither Ray nor MLflow."""
    suite, [found] = find_tasks(f"digits/{task}", bench.data)
    manifests = {name: read_manifest(bench.data, "digits", name) for name in found.domains}
    if not all(manifests.values()):
        raise SystemExit("First: dabench data prepare digits/mnist, and digits/usps")
    data = {name: manifest.fingerprint for name, manifest in manifests.items()}
    loop = LoopSettings(steps=10**6, eval_every=10**6, weights="none")
    hparams = vars(loop) | vars(settings_class(find_method(method))()) | keys
    return TrialSpec(method, 1, found, suite.protocols["default"], data, hparams, seed=0)


def image_folders(bench: Bench, task: str) -> Path:
    root = bench.scratch / task.replace(":", "-")
    if not root.exists():
        write_folders(split(digit_spec(bench, "dann", task), bench.data), root, "png")
    return root


def at_its_best(bench: Bench, options: ScriptOptions) -> ScriptOptions:
    """The conventional loop's quickest split of the cores between threads and loader workers."""

    def step_seconds(candidate: ScriptOptions) -> float:
        torch.set_num_threads(candidate.threads)
        script = Script(candidate)
        bench.seconds(script.take_step, 10)
        return bench.seconds(script.take_step, 40)

    threads = {bench.cores, max(bench.cores - 1, 1), max(bench.cores // 2, 1)}
    workers = {0, 1, bench.cores // 2, bench.cores}
    splits = [replace(options, threads=t, workers=w) for t in threads for w in workers]
    return min(splits, key=step_seconds)
