"""Shows a running grid on standard error: live on a terminal, else as plain lines."""

import sys
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

from rich.console import Console
from rich.live import Live

from dabench.log import warnings_to
from dabench.orchestrator.execution.streams import SafeStream
from dabench.orchestrator.execution.time_left import TimeLeft
from dabench.orchestrator.grid.estimate import duration
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.records.result import Result

QUIET_SECONDS = 60  # between plain lines, while no trial ends
STALL_REMINDER = 15 * 60  # seconds between two lines on the same stalled trial
MOST_SHOWN = 12


class Progress:
    """Without `live`, it prints plain lines on a terminal too, so that others may print there."""

    def __init__(self, trials: Mapping[str, Entry], live: bool = True) -> None:
        # Ray's output is about to be diverted from `sys.stderr`, so hold on to the real one.
        screen: Any = SafeStream(sys.stderr)
        self._console = Console(
            file=screen, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        self._live = Live(
            console=self._console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._is_live = live and self._console.is_terminal
        self._trials, self._stack = trials, ExitStack()
        self._running: dict[str, Result] = {}
        self._ended: Counter[str] = Counter()
        self._shares_done: dict[str, float] = {}  # per trial, from 0 to 1
        self._work_done, self._evaluated = 0.0, False
        self._time_left = TimeLeft(sum(entry.work for entry in trials.values()))
        self._wait = ""
        self._printed = time.monotonic()
        self._next_reminder: dict[str, float] = {}

    def __enter__(self) -> Self:
        self._stack.enter_context(warnings_to(lambda warning: self.say(f"Warning: {warning}")))
        if self._is_live:
            self._live.start()
            self._live.update("Starting Ray…")
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()
        self._stack.close()

    def say(self, line: str) -> None:
        self._console.print(line)
        self._printed = time.monotonic()

    def show_wait(self, wait: str) -> None:
        """What trials are waiting for, or nothing."""
        if wait and wait != self._wait and not self._is_live:
            self.say(wait)
        self._wait = wait
        self._show()

    def pause(self, trial_id: str) -> None:
        """The trial has lost its worker, and waits for another."""
        self._running.pop(trial_id, None)

    def update(self, results: Mapping[str, Result]) -> None:
        for trial_id, result in results.items():
            self._count_work(trial_id, result)
            self._running[trial_id] = result
            if result.status != "running":
                self._end(trial_id)
            elif result.error:
                self._report_stall(trial_id)
        if results and self._evaluated:  # before that, the pace lacks the cost of evaluating
            self._time_left.note(time.monotonic(), self._work_done)
        self._show()

    def _count_work(self, trial_id: str, result: Result) -> None:
        entry = self._trials[trial_id]
        share = result.steps / entry.hparams.loop.steps if result.status == "running" else 1
        self._work_done += entry.work * (share - self._shares_done.get(trial_id, 0))
        self._shares_done[trial_id] = share
        self._evaluated |= bool(result.history)

    def _end(self, trial_id: str) -> None:
        entry, result = self._trials[trial_id], self._running.pop(trial_id)
        self._ended[result.status] += 1
        if result.status == "done" and self._is_live:
            return
        cause = f": {result.error}" if result.error else ""
        self.say(f"{result.status}: {entry.label} [{trial_id}]{cause} ({self._summary()})")

    def _report_stall(self, trial_id: str) -> None:
        if time.monotonic() >= self._next_reminder.get(trial_id, 0):
            self._next_reminder[trial_id] = time.monotonic() + STALL_REMINDER
            label, stall = self._trials[trial_id].label, self._running[trial_id].error
            self.say(f"Warning: {label} [{trial_id}]: {stall}.")

    def _show(self) -> None:
        lines = [self._summary(), self._wait] if self._wait else [self._summary()]
        if self._is_live:
            for trial_id, result in list(self._running.items())[:MOST_SHOWN]:
                share, label = self._shares_done[trial_id], self._trials[trial_id].label
                lines.append(f"  {share:4.0%}  {label}  {result.error}".rstrip())
            self._live.update(self._console.render_str("\n".join(lines)))
        elif time.monotonic() - self._printed > QUIET_SECONDS:
            self.say(". ".join(lines))

    def _summary(self) -> str:
        failed = self._ended["failed"] + self._ended["diverged"]
        summary = (
            f"{self._ended['done']}/{len(self._trials)} done, "
            f"{len(self._running)} running, {failed} failed"
        )
        if self._ended["stopped"]:
            summary += f", {self._ended['stopped']} stopped"
        if self._running and (left := self._time_left.seconds()):
            summary += f", about {duration(left)} left"
        return summary
