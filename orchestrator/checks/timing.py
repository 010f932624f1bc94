"""Estimates a grid's hours from a few steps of each kind of trial, timed on this machine.

The steps run on generated images with random weights, so nothing has to be downloaded first.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from joblib import cpu_count

from dabench.datasets.suite import Protocol, Task
from dabench.grouping import grouped
from dabench.methods.networks.backbones import find_backbone
from dabench.orchestrator.checks.generated import SUITE, GeneratedTask, seconds_per_streamed_jpeg
from dabench.orchestrator.checks.step_timer import seconds_per_step
from dabench.orchestrator.execution import gpu
from dabench.orchestrator.execution.faults import describe
from dabench.orchestrator.execution.features import missing_shards
from dabench.orchestrator.execution.in_process import local_shares
from dabench.orchestrator.grid.outlook import Timing
from dabench.orchestrator.grid.plan import Plan
from dabench.orchestrator.grid.workload import Workload
from dabench.orchestrator.records.hparams import Hparams
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.evaluator import evaluating
from dabench.orchestrator.trial.frozen import tables_of
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training
from dabench.orchestrator.workspace.data_folder import DataFolder

QUICK_STEPS, SLOW_STEPS = 24, 6  # per kind of trial; a large network on a CPU is slow
SLOW_BATCH = 16  # labelled images per slow step. On a CPU, the time per image hardly depends on it.
IMAGES = 8  # per generated domain and split


@dataclass(frozen=True)
class Pace:
    """Seconds per image."""

    training: float
    evaluation: float
    frozen_features: float
    streamed_jpeg: float = 0.0  # a trial goes no faster than its images are decoded

    def seconds(self, load: Workload) -> float:
        least = self.streamed_jpeg if _streams_jpeg(load) else 0.0
        training = load.hparams.loop.steps * load.images_per_step * max(self.training, least)
        evaluation = load.evaluations * load.images_per_evaluation * max(self.evaluation, least)
        return load.trials * (training + evaluation)


def _streams_jpeg(load: Workload) -> bool:
    """Only domains that are far too large for the device are stored as JPEG."""
    domains = map(load.cell.suite.domain, load.cell.task.domains)
    return not load.hparams.frozen and any(domain.encoding == "jpeg" for domain in domains)


def time_steps(
    plan: Plan, work: Sequence[Workload], data: DataFolder, say: Callable[[str], None]
) -> Timing:
    kinds = grouped(work, lambda load: load.kind)
    small = [k[0].hparams.frozen or find_backbone(k[0].hparams.backbone).small for k in kinds]
    in_turn = here = longest = 0.0
    failures, devices = [], set()
    features: dict[tuple[object, ...], float] = {}  # methods share these
    for alike, share in zip(kinds, local_shares(plan.grid.resources, small), strict=True):
        name = f"{alike[0].cell.row.method.name} on {alike[0].hparams.backbone}"
        hardware = Hardware(gpu.DEVICE if share.gpus else "cpu", share.cpus)
        say(f"Timing {name}.")
        try:
            pace = measure_pace(plan, alike[0], hardware, any(map(_streams_jpeg, alike)))
        except Exception as error:  # such as a plugin's own, or a full GPU
            failures.append(f"{name} ({describe(error)})")
            continue
        finally:
            gpu.release()
        seconds = sum(map(pace.seconds, alike))
        at_once = torch.cuda.device_count() if share.gpus else cpu_count() // share.cpus
        in_turn, here = in_turn + seconds, here + seconds / at_once
        longest = max(longest, *(pace.seconds(load) / load.trials for load in alike))
        devices.add(hardware.name)
        for table, images in _images_without_features(plan, alike, data).items():
            features[table] = images * pace.frozen_features
    workers = (plan.grid.resources.gpus != 0 and torch.cuda.device_count()) or cpu_count()
    extraction = sum(features.values())
    here = max(here, longest) + extraction / workers
    return Timing(in_turn + extraction, here, sorted(devices), failures)


def measure_pace(plan: Plan, load: Workload, hardware: Hardware, streams: bool = False) -> Pace:
    with (
        tempfile.TemporaryDirectory(prefix="dabench-timing-") as folder,
        hardware.configured(load.hparams.loop.deterministic),
    ):
        spec = _short_trial(load, hardware, Path(folder))
        training = Training(spec, Path(folder), hardware, plugins=plan.plugins)
        images = load.images_per_step * spec.loop.batch_size / load.hparams.loop.batch_size
        return Pace(
            seconds_per_step(training, load.hparams.loop.steps) / images,
            _seconds_per_prediction(training),
            _seconds_per_feature(training, Path(folder)),
            seconds_per_streamed_jpeg(Path(folder), hardware) if streams else 0.0,
        )


def _short_trial(load: Workload, hardware: Hardware, folder: Path) -> TrialSpec:
    cell, hparams, loop = load.cell, load.hparams, load.hparams.loop
    backbone, count = find_backbone(hparams.backbone), len(cell.task.sources)
    target = cell.suite.domain(cell.task.target)
    side, encoding = loop.image_size, target.encoding
    channels = max(cell.suite.domain(name).channels for name in cell.task.domains)
    generated = GeneratedTask.write(folder, side, channels, IMAGES, IMAGES, count, False, encoding)
    slow = hardware.device == "cpu" and not (backbone.small or hparams.frozen)
    steps = SLOW_STEPS if slow else QUICK_STEPS
    keys = {"steps": steps, "eval_every": steps, "weights": "none", "compile": "none"}
    if slow:
        keys["batch_size"] = min(loop.batch_size, max(SLOW_BATCH // count, 4))
    if hparams.target_labels:
        keys["target_labels"] = IMAGES // 2
    if hparams.frozen or hparams.prompt:
        keys["weights"] = generated.random_weights(hparams.backbone)
    *sources, last = generated.stores
    return TrialSpec(
        cell.row.method.name,
        cell.row.method.version,
        Task(SUITE, tuple(sources), last, f"rest:{last}"),
        Protocol(),
        {domain: store.manifest.fingerprint for domain, store in generated.stores.items()},
        Hparams(hparams | keys),
        seed=0,
        backbone_definition=backbone.definition,
    )


@torch.no_grad()
def _seconds_per_prediction(training: Training) -> float:
    images, loop, hardware = training.feed.sources[0].images, training.spec.loop, training.hardware
    size = training.evaluator.batch_size
    [batch] = images.in_batches([torch.arange(size) % len(images)])
    reduced = torch.autocast(hardware.device, torch.bfloat16, enabled=loop.precision == "bfloat16")
    with evaluating(training.method), reduced:
        times = [
            hardware.seconds(lambda: training.method.predict(batch, "target")) for _ in range(2)
        ]
    return min(times) / size


def _seconds_per_feature(training: Training, folder: Path) -> float:
    if not (tables := tables_of(training.spec, training.parts.channels)):
        return 0.0
    extract = tables[0].extractor.load(folder, training.hardware.device)
    store = tables[0].store(folder)
    return training.hardware.seconds(lambda: extract(store, range(IMAGES))) / IMAGES


def _images_without_features(
    plan: Plan, alike: Sequence[Workload], data: DataFolder
) -> dict[tuple[object, ...], int]:
    """Per domain and backbone, how many images still need their frozen features."""
    if not (hparams := alike[0].hparams).frozen:
        return {}
    cells = {load.cell: load for load in alike}
    planned = {trial.cell: trial for trial in plan.trials if trial.cell in cells}
    images = {
        (cell.task.suite, domain): sum(splits.values())
        for cell, load in cells.items()
        for domain, splits in load.counts.items()
        if cell not in planned or data.folder.remote
    }
    if not data.folder.remote:  # checking remote features would download them
        missing = missing_shards(planned.values(), data)
        for shards in grouped(missing, lambda shard: shard.table):
            images[shards[0].table.suite, shards[0].table.domain] = sum(len(s.rows) for s in shards)
    network = hparams.backbone, hparams.loop.image_size
    return {(*network, *domain): count for domain, count in images.items()}
