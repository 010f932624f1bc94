"""A training step on MNIST→USPS, data included. Needs neither Ray nor MLflow."""

import statistics
from dataclasses import replace

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.bench import Bench, compare, duration
from benchmarks.conventional import Script, ScriptOptions
from benchmarks.digits import at_its_best, digit_spec, image_folders
from dabench.methods import Stage
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training

TASK, BATCH, STEPS = "mnist:usps", 128, 40
TLLIB = {
    "bottleneck": 256,
    "discriminator_width": 1024,
    "discriminator_depth": 2,
    "discriminator_norm": True,
}


def main(bench: Bench) -> None:
    folder = str(image_folders(bench, TASK))
    plans = []
    for method in "dann", "source_only":
        one_core = ScriptOptions(method, folder, BATCH, method == "dann", 1, 0, device=bench.device)
        plans += [(one_core, 1), (at_its_best(bench, one_core), bench.cores)]
    for options, cores in plans:
        _measure(bench, options, cores)


def _measure(bench: Bench, options: ScriptOptions, cores: int) -> None:
    hardware, keys = Hardware(bench.device, cores), TLLIB if options.wide else {}
    spec = digit_spec(bench, options.method, TASK, batch_size=BATCH, **keys)
    script, training = Script(options), Training(spec, bench.data, hardware)
    sizes = (sum(p.numel() for p in net.parameters()) for net in (script.model, training.method))
    assert len(set(sizes)) == 1, "the two networks differ"
    batch = replace(
        training.feed.batch(0, Stage()), progress=torch.tensor(0.5, device=bench.device)
    )

    def network_alone() -> None:
        training.optimizer.minimise(training.method.step_losses(batch))

    rounds = []
    for _ in range(1 + (bench.rounds or 7)):  # the first round only warms up
        torch.set_num_threads(options.threads)
        bench.seconds(script.take_step, 8)  # uses up the batches that its workers loaded ahead
        theirs = bench.seconds(script.take_step, STEPS)
        with hardware.configured(deterministic=False):
            ours = [bench.seconds(step, STEPS) for step in (training.take_step, network_alone)]
        rounds.append((theirs, *ours))

    case = f"{options.method} step on {cores} cores"
    against = f"conventional ({options.threads} threads, {options.workers} workers) / ours"
    compare(f"{case}, {against}", [r[:2] for r in rounds[1:]], "≥ 2.2")
    if options.wide:
        compare(f"{case}, ours / network alone", [r[1:] for r in rounds[1:]], "≤ 1.05")
    with FlopCounterMode(display=False) as counter:
        script.take_step()  # it does the same arithmetic as our step
    with hardware.configured(deterministic=False):
        flops, rate = counter.get_total_flops(), _multiply_rate(bench)
    print(
        f"  ceiling: {flops / 1e9:.1f} GFLOP at {rate / 1e9:.0f} GFLOP/s: {duration(flops / rate)}"
    )


def _multiply_rate(bench: Bench, side: int = 1024) -> float:
    """The better of PyTorch's two CPU libraries: oneDNN runs convolutions, and BLAS the rest."""
    matrix = torch.rand(side, side, device=bench.device)
    forms = [matrix, matrix.to_mkldnn()] if bench.device == "cpu" else [matrix]
    seconds = min(
        statistics.median(
            bench.seconds(lambda m=form: torch.nn.functional.linear(m, m), 5) for _ in range(5)
        )
        for form in forms
    )
    return 2 * side**3 / seconds
