"""A trial's checkpoints: a SHA-256 digest, then the tensors that it vouches for."""

import hashlib
import io
import logging
import time

import torch

from dabench.orchestrator.trial.loop import Training
from dabench.orchestrator.workspace.storage import DiskFull, Folder, StorageError

KEPT = 2
SHORTEST_INTERVAL = 15.0  # seconds
SAVING_SHARE = 0.02  # of a trial's time
DIGEST = hashlib.sha256().digest_size

log = logging.getLogger(__name__)


class Checkpoints:
    """Without `every`, the interval grows with the time that a save takes."""

    def __init__(self, folder: Folder, trial_id: str, every: float | None = None) -> None:
        self._folder, self._trial, self._every = folder, f"trials/{trial_id}", every
        self._next = time.monotonic() + (every or SHORTEST_INTERVAL)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def save(self, training: Training) -> None:
        started = time.monotonic()
        buffer = io.BytesIO()
        torch.save(training.state_dict(), buffer)
        state = buffer.getbuffer()
        try:
            name = f"{self._trial}/checkpoint-{training.step:010}"
            self._folder.write(name, hashlib.sha256(state).digest() + state)
            for old in self._newest_first()[KEPT:]:
                self._folder.remove(old)
        except DiskFull:
            raise
        except StorageError as error:  # it may be back by the next one
            log.warning("Training goes on without a checkpoint: %s", error)
        now = time.monotonic()
        self._next = now + (self._every or max(SHORTEST_INTERVAL, (now - started) / SAVING_SHARE))

    def restore(self, training: Training) -> None:
        """Carry on from the newest whole checkpoint, if there is one."""
        for name in self._newest_first():
            content = self._folder.read(name) or b""
            digest, state = content[:DIGEST], content[DIGEST:]
            if hashlib.sha256(state).digest() == digest:
                loaded = torch.load(io.BytesIO(state), map_location="cpu", weights_only=True)
                training.load_state_dict(loaded)
                return
            log.warning("%s is damaged, and is passed over.", name)
            self._folder.remove(name)

    def _newest_first(self) -> list[str]:
        names = reversed(self._folder.names(self._trial))
        return [f"{self._trial}/{name}" for name in names if name.startswith("checkpoint-")]
