"""Trains in this process, one trial at a time, so that a debugger or a profiler sees each step."""

import gc
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

import torch
from joblib import cpu_count

from dabench.errors import RunAborted
from dabench.orchestrator.execution import gpu
from dabench.orchestrator.execution.faults import CrowdedGpu, Setback, UnfitGpu, is_gpu_full
from dabench.orchestrator.execution.job import Job, Share
from dabench.orchestrator.execution.job_queue import JobQueue
from dabench.orchestrator.execution.monitor import Monitor
from dabench.orchestrator.execution.ray.session import import_private_ray
from dabench.orchestrator.execution.shares import describe_shares, shares_for
from dabench.orchestrator.execution.worker import Attempt
from dabench.orchestrator.grid.definition import Resources

if TYPE_CHECKING:
    from dabench.orchestrator.execution.ray.scheduler import Races


class InProcess:
    """Has the same members as `OnRay`."""

    joined, cluster = False, None

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def prepare(self, asked: Resources, small: Sequence[bool]) -> list[Share]:
        shares = local_shares(asked, small)
        self._say(f"Running in this process, one trial at a time. {describe_shares(shares)}")
        # The first optimiser imports this. By then, MLflow's thread would halve the import's speed.
        import_module("torch._dynamo")
        return shares

    def run(self, jobs: JobQueue, monitor: Monitor) -> None:
        gc.freeze()  # the collection after each trial then skips the libraries, and is quick
        try:
            self._run(jobs, monitor)
        finally:
            gc.unfreeze()

    def _run(self, jobs: JobQueue, monitor: Monitor) -> None:
        while job := jobs.next_job():
            monitor.started(job.spec.id)
            try:
                with _torch_as_in_a_new_process():
                    pruned = self._train(job, monitor)
                (monitor.pruned if pruned else monitor.ended)(job.spec.id)
            except CrowdedGpu as setback:
                monitor.abandoned(job.spec.id, str(setback))
            except UnfitGpu as setback:
                raise RunAborted(
                    f"This process cannot run trials on its first GPU: {setback}. "
                    "CUDA_VISIBLE_DEVICES chooses another."
                ) from setback
            except Setback as setback:  # only another process or node could do better
                raise RunAborted(f"This process cannot run trials: {setback}.") from setback
            jobs.ended(job.spec.id)
            gpu.release()

    def _train(self, job: Job, monitor: Monitor) -> bool:
        """Returns whether the trial's race stopped it."""
        # The monitor reports only between steps, so it never prints over a debugger's prompt.
        attempt = Attempt(job, node="", on_step=monitor.tick, on_error=_show_error)
        if job.race:
            self._races.enter(job)
        while evaluation := attempt.advance():
            if not self._races.goes_on(job, job.standing(evaluation)):
                return True
        return False

    @cached_property
    def _races(self) -> "Races":
        import_private_ray()  # it takes seconds, and a later grid may start Ray
        from dabench.orchestrator.execution.ray.scheduler import Races

        return Races()


def local_shares(asked: Resources, small: Sequence[bool]) -> list[Share]:
    """As many CPUs as Ray would give, because the thread count changes a trial's numbers."""
    machine = Share(cpu_count(), torch.cuda.device_count())
    shares = shares_for(asked, small, [machine])
    return [replace(share, gpus=1) if share.gpus else share for share in shares]


@contextmanager
def _torch_as_in_a_new_process() -> Iterator[None]:
    """A notebook may have changed these switches. It gets them back, and its random state too."""
    dtype, matmul = torch.get_default_dtype(), torch.get_float32_matmul_precision()
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_float32_matmul_precision(matmul)


def _show_error(error: BaseException) -> None:
    if isinstance(error, BdbQuit):  # quitting the debugger ends the run, and fails no trial
        raise KeyboardInterrupt from None
    traceback.print_exception(error)
    if not is_gpu_full(error):  # the frames would hold memory that the next trial needs
        # `pdb.pm()` and a notebook's `%debug` open the error that is stored here.
        last = {"type": type(error), "value": error, "exc": error, "traceback": error.__traceback__}
        vars(sys).update({f"last_{name}": value for name, value in last.items()})
