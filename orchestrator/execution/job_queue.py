"""The order in which jobs start, so that a stage which several trials share is trained once."""

import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from dabench.orchestrator.execution.job import Job, Share
from dabench.orchestrator.execution.shared_stages import is_stored, remove_stage
from dabench.orchestrator.trial.sharing import SharedStage
from dabench.orchestrator.workspace.storage import Folder, StorageError

LOOK_EVERY = 1.0  # seconds between two looks at whether a stage has been stored


@dataclass(eq=False)
class _Sharers:
    """The jobs that share a stage. A job that shares nothing is alone in one of these."""

    stage: SharedStage | None
    waiting: deque[Job] = field(default_factory=deque)
    running: set[str] = field(default_factory=set)
    stored: bool = False
    next_look: float = 0.0


class JobQueue:
    """While one trial trains a stage, the others that need it wait here and hold no worker."""

    def __init__(self, jobs: Iterable[Job], folder: Folder) -> None:
        self._folder, self._sharers_of = folder, dict[str, _Sharers]()
        by_stage: dict[SharedStage | str, _Sharers] = {}
        for job in jobs:
            sharers = by_stage.setdefault(job.shared or job.spec.id, _Sharers(job.shared))
            sharers.waiting.append(job)
            self._sharers_of[job.spec.id] = sharers
        self._unstarted = deque(by_stage.values())
        self._kept = {job.shared for s in self._unstarted for job in s.waiting if job.keeps_shared}

    def __len__(self) -> int:
        """How many jobs have not ended."""
        return len(self._sharers_of)

    @property
    def shares(self) -> set[Share]:
        return {job.share for sharers in self._unstarted for job in sharers.waiting}

    def next_job(self) -> Job | None:
        """The first job that may start. There is none while all that are left must wait."""
        for index, sharers in enumerate(self._unstarted):
            if not sharers.running or self._is_stored(sharers):
                job = sharers.waiting.popleft()
                sharers.running.add(job.spec.id)
                if not sharers.waiting:
                    del self._unstarted[index]
                return replace(job, stores_shared=bool(sharers.waiting) or job.shared in self._kept)
        return None

    def put_back(self, job: Job) -> None:
        """For a job that started and must start again. It goes first, and keeps its stage."""
        sharers = self._sharers_of[job.spec.id]
        sharers.running.discard(job.spec.id)
        if sharers.waiting:
            self._unstarted.remove(sharers)
        sharers.waiting.appendleft(job)
        self._unstarted.appendleft(sharers)

    def ended(self, trial_id: str) -> None:
        """If that trial failed before it stored the stage, the next one trains it."""
        sharers = self._sharers_of.pop(trial_id)
        sharers.running.discard(trial_id)
        sharers.next_look = 0.0
        needed = sharers.running or sharers.waiting or sharers.stage in self._kept
        if sharers.stage and not needed:
            with suppress(StorageError):
                remove_stage(self._folder, sharers.stage)

    def _is_stored(self, sharers: _Sharers) -> bool:
        if sharers.stage and not sharers.stored and time.monotonic() >= sharers.next_look:
            sharers.next_look = time.monotonic() + LOOK_EVERY
            with suppress(StorageError):
                sharers.stored = is_stored(self._folder, sharers.stage)
        return sharers.stored
