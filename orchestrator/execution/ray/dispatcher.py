"""Hands out jobs, and decides what follows when an attempt at one goes wrong."""

import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dabench.orchestrator.execution.faults import (
    BrokenWorker,
    CrowdedGpu,
    LostWorker,
    Setback,
    ShareTooSmall,
    UnfitGpu,
    UnfitWorker,
)
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.execution.job_queue import JobQueue
from dabench.orchestrator.execution.monitor import Monitor
from dabench.orchestrator.execution.ray.gpu_holds import Gpu
from dabench.retry import RETRIES

if TYPE_CHECKING:
    from dabench.orchestrator.execution.ray.cluster import Cluster

MOST_SUSPECTS = 2  # if a trial goes wrong on more GPUs than this, they are not to blame
LOOK_EVERY = 2  # seconds between two looks at why trials wait
START_SECONDS = 45  # a new worker may need this long, so a shorter wait for one is not shown


class Dispatcher:
    def __init__(self, jobs: JobQueue, cluster: "Cluster", monitor: Monitor, log: Path) -> None:
        self._jobs, self.cluster, self._monitor, self._log = jobs, cluster, monitor, log
        self._unplaced: dict[str, Job] = {}  # handed out, but not yet on a worker
        self._losses: Counter[str] = Counter()
        self._suspects: dict[str, set[Gpu]] = defaultdict(set)  # by the trial that failed on them
        self._last_busy = self._next_look = time.monotonic()

    @property
    def finished(self) -> bool:
        return not len(self._jobs)

    @property
    def most_at_once(self) -> int:
        return max(map(self.cluster.room_for, self._jobs.shares), default=0)

    def next_job(self) -> Job | None:
        if job := self._jobs.next_job():
            job = self._unplaced[job.spec.id] = replace(job, avoids=job.avoids | self.cluster.unfit)
        return job

    def started(self, job: Job) -> None:
        self._unplaced.pop(job.spec.id, None)
        self._monitor.started(job.spec.id)

    def preempted(self, job: Job) -> None:
        """Ray had notice that the node would go. Tune then places the job again by itself."""
        self._unplaced[job.spec.id] = job
        self._monitor.paused(job.spec.id)

    def ended(self, job: Job, pruned: bool = False) -> None:
        self._jobs.ended(job.spec.id)
        (self._monitor.pruned if pruned else self._monitor.ended)(job.spec.id)

    def set_back(self, job: Job, setback: Setback) -> None:
        self._unplaced.pop(job.spec.id, None)
        if again := self._next_attempt(job, setback):
            self._jobs.put_back(again)
            self._monitor.paused(job.spec.id)
            return
        self._jobs.ended(job.spec.id)
        cause = str(setback) or (
            f"Its worker died {RETRIES + 1} times. If it crashed, {self._log} shows where. If the "
            "system killed it for memory, lower `batch_size` or raise `resources.cpus`, so that "
            "fewer trials share a node."
        )
        self._monitor.abandoned(job.spec.id, cause)

    def tick(self) -> None:
        self._monitor.tick()
        self.cluster.tick()
        now = time.monotonic()
        if self._monitor.busy:
            self._last_busy = now
        if now >= self._next_look:
            self._next_look = now + LOOK_EVERY
            shares = dict.fromkeys(job.share for job in self._unplaced.values())
            idle = now - self._last_busy > START_SECONDS
            stuck = (share for share in shares if idle or not self.cluster.nodes_for(share))
            waits = (f"Waiting for a node with {share} free; see `ray status`." for share in stuck)
            self.cluster.show_wait(next(waits, ""))

    def _next_attempt(self, job: Job, setback: Setback) -> Job | None:
        """None if the trial has had all its retries."""
        if isinstance(setback, ShareTooSmall):
            return replace(job, share=replace(job.share, gpus=1))
        if isinstance(setback, UnfitWorker):
            self.cluster.leave_out(setback.node, str(setback), job.share)
            return job
        self.cluster.check_new_nodes(job.share)
        if isinstance(setback, LostWorker) and not self.cluster.unfit <= job.avoids:
            return job  # an unfit node may be to blame
        gpu = Gpu(setback.node, setback.gpu)
        doubtful = isinstance(setback, BrokenWorker | CrowdedGpu) and setback.gpu
        if isinstance(setback, UnfitGpu) or (doubtful and self._may_blame(gpu, job)):
            self.cluster.set_aside(gpu, str(setback), job.share)
            return job
        self._losses[job.spec.id] += 1
        hopeless = isinstance(setback, CrowdedGpu) or self._losses[job.spec.id] > RETRIES
        return None if hopeless else job

    def _may_blame(self, gpu: Gpu, job: Job) -> bool:
        """A GPU is suspected until the same trial has gone wrong on others too."""
        (suspects := self._suspects[job.spec.id]).add(gpu)
        if len(suspects) <= MOST_SUSPECTS and self.cluster.has_gpu_for(job.share, suspects):
            return True
        self.cluster.release(wanted=lambda hold: hold.gpu not in suspects)
        return False
