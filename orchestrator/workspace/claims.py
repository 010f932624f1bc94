"""Keeps `grid delete` away from what a running grid needs, also across machines.

A command that runs or deletes keeps a claim in `.locks/`. It first writes its own claim, and then
reads the others. So if two commands start together, at least one of them sees the other.
"""

import hashlib
import json
import re
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dabench.errors import InputError, RunAborted
from dabench.locks import is_held, lock_at
from dabench.orchestrator.records.result import SILENCE_SECONDS
from dabench.orchestrator.workspace.storage import StorageError
from dabench.orchestrator.workspace.workspace import Workspace

RENEW_SECONDS = 10
LOOK_EVERY = 0.5  # seconds between two looks at whether a deletion has ended
CLAIM_FILE = r"\.locks/(use|delete)-([0-9a-f]{8})-[0-9a-f]{32}\.claim"


@dataclass(frozen=True)
class Use:
    """What a running command needs."""

    grids: list[str]
    parts: list[str] | None  # such as `trials/ID`; None while the grid is still being planned


@dataclass(frozen=True)
class Claims:
    """The claims of the commands that are still running."""

    uses: list[Use]
    deleting: bool

    @property
    def grids(self) -> set[str]:
        return {name for use in self.uses for name in use.grids}

    @property
    def parts(self) -> set[str]:
        return {part for use in self.uses for part in use.parts or ()}


class Claim:
    """One command's claim. A thread renews it, which tells other machines that it is alive."""

    def __init__(self, workspace: Workspace, kind: str) -> None:
        self._workspace, self._file = workspace, f".locks/{kind}-{_host()}-{uuid.uuid4().hex}.claim"
        self._lock = lock_at(_lock_of(workspace, self._file))
        self._content, self._renewed = b"", 0.0
        self._writing, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_renewing, daemon=True)
        self._lapsed = False

    def need(self, grids: Iterable[str], parts: Iterable[str] | None) -> None:
        """Once this returns, nobody is deleting, and no later deletion touches these parts."""
        use = Use(list(grids), None if parts is None else sorted(parts))
        self.write(json.dumps(vars(use)).encode())
        if self.others().deleting:
            print("Waiting for `dabench grid delete` to end.", file=sys.stderr)
            while self.others().deleting:
                time.sleep(LOOK_EVERY)

    def write(self, content: bytes) -> None:
        if is_first := self._thread.ident is None:
            try:
                self._lock.acquire()
            except OSError:  # others then go by the claim's age
                _remove_lock(self._workspace, self._file)
        self._content = content
        self._renew()
        if is_first:
            self._thread.start()

    def others(self) -> Claims:
        return read_claims(self._workspace, self._file)

    def check(self) -> None:
        """After a long pause, other machines have taken this command for dead and gone ahead."""
        if self._lapsed or self._is_late:
            raise RunAborted("This command was held up for too long. Run it again to finish.")

    def release(self) -> None:
        self._ended.set()
        if self._thread.ident is not None:
            with self._writing, suppress(StorageError):  # if it stays, it expires
                self._workspace.folder.remove(self._file)
        self._lock.release()
        _remove_lock(self._workspace, self._file)

    @property
    def _is_late(self) -> bool:
        return time.time() - self._renewed > SILENCE_SECONDS / 2

    def _renew(self) -> None:
        with self._writing:
            if not self._ended.is_set():
                started = time.time()
                self._workspace.folder.write(self._file, self._content)
                self._lapsed |= bool(self._renewed) and self._is_late
                self._renewed = started

    def _keep_renewing(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            with suppress(StorageError):
                self._renew()


@contextmanager
def using(workspace: Workspace, *grids: str) -> Iterator[Claim]:
    """Nothing can be deleted until the caller narrows the claim with `need`."""
    claim = Claim(workspace, "use")
    try:
        if workspace.exists:  # bad input must not leave a new folder behind
            claim.need(grids, None)
        yield claim
    finally:
        claim.release()


@contextmanager
def deleting(workspace: Workspace) -> Iterator[Claim]:
    """Grids that start in the meantime wait."""
    claim = Claim(workspace, "delete")
    try:
        claim.write(b"")  # an empty file can be written to a full disk
        if claim.others().deleting:
            raise InputError(f"Another `grid delete` is at work in {workspace}. Try again later.")
        yield claim
    finally:
        claim.release()


def read_claims(workspace: Workspace, own: str | None = None) -> Claims:
    """A caller with a claim of its `own` also removes the claims of dead commands."""
    folder = workspace.folder
    files = folder.files(".locks")
    uses, is_deleting = [], False
    for file, info in files.items():
        if file == own or not (named := re.fullmatch(CLAIM_FILE, file)):
            continue
        kind, host = named.groups()
        if not _is_alive(workspace, file, host == _host(), info.modified):
            if own:
                with suppress(StorageError):
                    folder.remove(file)
                    _remove_lock(workspace, file)
        elif kind == "delete":
            is_deleting = True
        elif (content := folder.read(file)) is not None:
            uses.append(_parse(content))
    return Claims(uses, is_deleting)


def _parse(content: bytes) -> Use:
    try:
        fields = json.loads(content)
        return Use(fields["grids"], fields["parts"])
    except (ValueError, KeyError, TypeError):
        return Use([], None)  # a damaged claim could be for anything


def _host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


def _is_alive(workspace: Workspace, claim_file: str, is_here: bool, renewed: float) -> bool:
    """On one machine, a lock tells a killed command from a suspended one, and does so at once."""
    with suppress(OSError):  # the workspace may only be read
        if is_here and (lock := _lock_of(workspace, claim_file)).exists():
            return is_held(lock)
    return workspace.folder.now() - renewed < SILENCE_SECONDS


def _lock_of(workspace: Workspace, claim_file: str) -> Path:
    return workspace.local / f"{claim_file}.lock"


def _remove_lock(workspace: Workspace, claim_file: str) -> None:
    with suppress(OSError):
        _lock_of(workspace, claim_file).unlink()
