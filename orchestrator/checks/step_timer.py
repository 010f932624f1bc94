"""The timer of a trial's steps, for `doctor` and for `grid plan --time`."""

import statistics

from dabench.methods.timeline import timeline_of
from dabench.orchestrator.trial.loop import Training


def seconds_per_step(training: Training, real_steps: int) -> float:
    """Takes all the steps of a short trial, and weighs each stage as a real trial would.

    A stage's median ignores its slow first step.
    """
    method, clock = training.method, training.hardware.seconds
    times = [clock(training.take_step) for _ in range(training.spec.loop.steps)]
    real = timeline_of(type(method), method.settings, real_steps)
    seconds = (
        statistics.median(times[short.start : short.stop] or times) * (long.stop - long.start)
        for short, long in zip(method.stage_timeline.spans, real.spans, strict=True)
    )
    return sum(seconds) / real_steps
