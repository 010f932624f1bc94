"""Locks between processes. The system frees one when its holder dies."""

import sys
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


def lock_at(path: Path) -> BaseFileLock:
    """Any thread may release it."""
    return FileLock(path, thread_local=False)


def is_held(path: Path) -> bool:
    try:
        with lock_at(path).acquire(blocking=False):
            return False
    except Timeout:
        return True


def locked(path: Path, work: str = "") -> AbstractContextManager[object]:
    """Waits for the lock. With `work`, which its holder is doing, a wait is announced."""
    if work and is_held(path):
        print(f"Waiting for another process that is {work}.", file=sys.stderr)
    return lock_at(path)
