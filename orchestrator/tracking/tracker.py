"""Logs from a thread, so that neither a slow nor a dead MLflow holds up a trial."""

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from filelock import Timeout

from dabench.locks import lock_at
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.tracking.client import (
    artifact_folder,
    check_uri,
    experiment_name,
    explain,
    lock_file,
    open_client,
)
from dabench.orchestrator.workspace.workspace import Workspace

if TYPE_CHECKING:
    from dabench.orchestrator.tracking.experiment import Experiment

PAUSE_SECONDS = 2


class Tracker:
    def __init__(self, workspace: Workspace, grid: GridRecord, uri: str | None) -> None:
        check_uri(uri)
        self._workspace, self._name, self._uri = workspace, grid.name, uri
        self._trials = grid.trials
        self._unlogged: dict[str, Result] = {}  # each trial's newest result
        self._final: Tables | None = None
        self._finishing = threading.Event()
        self._experiment: Experiment | None = None
        self._problem = "it has not answered in time"
        self._thread = threading.Thread(target=self._work, daemon=True)

    @property
    def started(self) -> bool:
        return self._thread.ident is not None

    def update(self, results: Mapping[str, Result]) -> None:
        self._unlogged.update(results)
        if not self.started:
            self._thread.start()

    def finish(self, tables: Tables, patience: float | None = None) -> str:
        """Log all that is missing, and the leaderboard. Returns why that failed, if it did."""
        self.update(tables.results)
        self._final = tables
        self._finishing.set()
        self._thread.join(patience)
        return self._problem

    def _work(self) -> None:
        # One writer per experiment. Otherwise two processes could both create a run.
        writer = lock_at(lock_file(self._workspace, f"grid-{self._name}"))
        while True:
            final = self._final
            try:
                if not writer.is_locked:
                    writer.acquire(timeout=PAUSE_SECONDS)
                self._flush(final)
            except Timeout:
                self._problem = "another process is logging this grid"
            except Exception as error:  # no failure of MLflow may stop the training
                self._experiment, self._problem = None, explain(error, self._workspace, self._uri)
            if final:
                break
            self._finishing.wait(PAUSE_SECONDS)
        writer.release()

    def _flush(self, final: Tables | None) -> None:
        experiment = self._experiment = self._experiment or self._open()
        for trial_id in list(self._unlogged):
            result = self._unlogged.pop(trial_id)
            try:
                experiment.log(self._trials[trial_id], result)
            except Exception:
                self._unlogged.setdefault(trial_id, result)
                raise
        if final:
            experiment.attach(final)
            self._problem = ""

    def _open(self) -> "Experiment":
        client = open_client(self._workspace, self._uri)
        from dabench.orchestrator.tracking.experiment import Experiment

        artifacts = artifact_folder(self._workspace, self._name, self._uri)
        name = experiment_name(self._name, self._uri)
        experiment = Experiment(client, name, artifacts, self._trials)
        experiment.mark_members()
        return experiment
