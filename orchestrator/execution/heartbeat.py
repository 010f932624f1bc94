"""Shows that a trial is alive, and where it stands if it takes no step for minutes."""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dabench.methods.plugins.source import Plugin
from dabench.orchestrator.records.result import HEARTBEAT_SECONDS
from dabench.source import PACKAGE

STALL_SECONDS = 120  # a stalled trial is reported but not ended: it may be compiling or evaluating


class Heartbeat:
    """`beat` gets two texts, which are empty unless the trial has stalled: a note and its stack."""

    def __init__(self, beat: Callable[[str, str], None], plugins: Iterable[Plugin]) -> None:
        self._beat, self._last_step = beat, time.monotonic()
        self._plugin_files = {str(Path(p.folder, file)) for p in plugins for file in p.files}

    def stepped(self) -> None:
        self._last_step = time.monotonic()

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Beats come from a thread, so that a long step is not taken for a dead worker."""
        trainer, ended = threading.get_ident(), threading.Event()

        def beat() -> None:
            while not ended.wait(HEARTBEAT_SECONDS):
                self._beat(*self._stall(trainer))

        self.stepped()
        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _stall(self, thread: int) -> tuple[str, str]:
        if (seconds := time.monotonic() - self._last_step) < STALL_SECONDS:
            return "", ""
        stack = traceback.extract_stack(sys._current_frames()[thread])
        # The innermost line of a plugin, else of dabench, says more than one deep in a library.
        place = max(reversed(stack), key=self._relevance)
        where = f"{Path(place.filename).name}, line {place.lineno}, in {place.name}"
        return f"{no_step_for(seconds)}, at {where}", "".join(stack.format())

    def _relevance(self, frame: traceback.FrameSummary) -> tuple[bool, bool]:
        return frame.filename in self._plugin_files, frame.filename.startswith(str(PACKAGE))


def no_step_for(seconds: float) -> str:
    return f"no step for {seconds // 60:.0f} minutes"
