"""ERM on PACS with ResNet-18 and 3 × 16 images at 224 pixels: a step, and a trial's evaluation."""

import torch

from benchmarks.bench import Bench, compare, duration
from benchmarks.conventional import Script, ScriptOptions
from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.suites.pacs import CLASSES, SUITE
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training
from dabench.orchestrator.workspace.data_folder import DataFolder

SOURCES, BATCH = ("art_painting", "cartoon", "sketch"), 16
KEYS = {"backbone": "resnet18", "weights": "none", "batch_size": BATCH, "freeze_bn": True}


def main(bench: Bench) -> None:
    if not bench.pacs:
        print("photos: skipped, as it needs --pacs")
        return
    for domain in SUITE.domains:
        prepare(SUITE, domain.name, bench.data, bench.pacs)
    rows = ["source_only", "source_only: {winograd: true}"]
    plan = plan_grid(
        load_grid(None, rows, ["pacs/rest:photo"], assignments=KEYS), DataFolder(bench.data)
    )
    hardware, script = Hardware(bench.device, bench.cores), _script(bench)
    ours, rounds = [Training(trial.spec, bench.data, hardware) for trial in plan.trials], []
    for _ in range(1 + (bench.rounds or 5)):  # the first round only warms up
        torch.set_num_threads(bench.cores)
        theirs = bench.seconds(script.take_step, 2)
        with hardware.configured(deterministic=False):
            rounds.append((theirs, *(bench.seconds(training.take_step, 2) for training in ours)))
    case = "ResNet-18 step on PACS, conventional / ours"
    compare(case, [(theirs, plain) for theirs, plain, _ in rounds[1:]])
    compare(f"{case} with winograd", [(theirs, fast) for theirs, _, fast in rounds[1:]], "≥ 1.7")
    for row, training in zip(rows, ours, strict=True):
        with hardware.configured(deterministic=False):
            scoring, files = (bench.seconds(work) for work in (training.evaluate, training.outputs))
        print(f"  {row}: {duration(scoring)} to evaluate, {duration(files)} for the final files")


def _script(bench: Bench) -> Script:
    """As in DomainBed, batch norm's statistics are frozen."""
    for name in CLASSES:
        (folder := bench.scratch / "source" / name).mkdir(parents=True)
        for domain in SOURCES:
            (folder / domain).symlink_to(next(bench.pacs.resolve().glob(f"**/{domain}/{name}")))
    sizes = {"batch_size": len(SOURCES) * BATCH, "photo_size": 224, "resnet": "resnet18"}
    options = {"wide": False, "threads": bench.cores, "workers": 1, "device": bench.device}
    script = Script(ScriptOptions("source_only", str(bench.scratch), **sizes, **options))
    script.features.eval()
    return script
