"""A ResNet-50 training step at 224 × 224: DAC-SC against ERM, and against its FFT form."""

from benchmarks.bench import Bench, compare
from benchmarks.digits import digit_spec
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training


def main(bench: Bench) -> None:
    hardware, on_gpu = Hardware(bench.device, bench.cores), bench.device == "cuda"
    keys = {"backbone": "resnet50", "image_size": 224, "batch_size": 32 if on_gpu else 16}
    keys |= {"optimizer": "nesterov", "lr": 1e-4}
    specs = [
        digit_spec(bench, "source_only", "usps:mnist", **keys),
        digit_spec(bench, "dac_sc", "usps:mnist", **keys),
        digit_spec(bench, "dac_sc", "usps:mnist", **keys, transform="fft"),
    ]
    with hardware.configured(deterministic=False):
        trainings = [Training(spec, bench.data, hardware) for spec in specs]
        rounds = [
            [bench.seconds(training.take_step, 10 if on_gpu else 1) for training in trainings]
            for _ in range(2 + (bench.rounds or 9))
        ][2:]
    compare("ResNet-50 step, DAC-SC / ERM", [(dac, erm) for erm, dac, _ in rounds], "≤ 1.05")
    compare("ResNet-50 step, by FFT / DAC-SC", [(fft, dac) for _, dac, fft in rounds], "≥ 2")
