"""Jobs as Ray Tune trials. Tune places them on workers; the workspace holds all their state."""

import gc
import logging
import pickle
import tempfile
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from dabench.environment import environment
from dabench.errors import RunAborted
from dabench.orchestrator.execution import gpu
from dabench.orchestrator.execution.breakpoints import skip_breakpoints
from dabench.orchestrator.execution.faults import OUT_OF_MEMORY, LostWorker, Setback
from dabench.orchestrator.execution.ray.dispatcher import Dispatcher
from dabench.orchestrator.execution.ray.nodes import located, placement
from dabench.orchestrator.execution.ray.scheduler import Races
from dabench.orchestrator.execution.worker import Attempt
from dabench.orchestrator.workspace.storage import DiskFull, StorageError


def run_jobs(dispatcher: Dispatcher) -> None:
    # Tune may start its pending trials in any order, and each one slows the driver. So it gets
    # few, unless the cluster may have an autoscaler, which adds nodes only for pending trials.
    pending = max(dispatcher.most_at_once, 64 if dispatcher.cluster.joined else 2)
    switches = {
        "TUNE_MAX_PENDING_TRIALS_PG": str(pending),
        "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's handler makes Ctrl-C look like success
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # Tune's own snapshots are never read
    }
    # Tune would warn that no trial has the log files that are switched off here.
    logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)
    with environment(switches), tempfile.TemporaryDirectory(prefix="dabench-tune-") as scratch:
        try:
            tune.Tuner(
                Trial,
                tune_config=tune.TuneConfig(
                    search_alg=_InOrder(dispatcher),
                    scheduler=Races(),
                    num_samples=-1,  # each retry is a new Tune trial, so their number is unknown
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: f"{trial.config['job']}-{trial.trial_id}",
                ),
                run_config=tune.RunConfig(
                    name="grid",
                    storage_path=scratch,
                    verbose=0,
                    callbacks=[_Relay(dispatcher)],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
        except _Abort as abort:
            raise RunAborted(str(abort)) from None


class Trial(tune.Trainable):
    """A warm worker. One Tune step is a whole job or, in a race, one evaluation of it.

    Tune ends a worker that raises, so after a setback the next job gets a new process.
    """

    attempt: Attempt | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(**placement(config["job"].share, config["job"].avoids))

    def setup(self, config: dict[str, Any]) -> None:
        skip_breakpoints()

    def step(self) -> dict[str, Any]:
        job, node = self.config["job"], ray.get_runtime_context().get_node_id()
        try:
            self.attempt = self.attempt or Attempt(job, node[:8])
            evaluation = self.attempt.advance()
        except Setback as setback:
            located(setback)
            raise
        if evaluation:
            return {"racing": True} | job.standing(evaluation)
        self._free_memory()
        return {"done": True, "racing": False}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if self.attempt:  # its race stopped it
            self._free_memory()
        return True

    def _free_memory(self) -> None:
        self.attempt = None
        gpu.release()
        gc.freeze()  # what is left is the libraries, which the next collection can then skip


class _InOrder(Searcher):
    """Hands Tune a job only when it has room for one."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        """After None, Tune asks again later."""
        if job := self._dispatcher.next_job():
            return {"job": job}
        return Searcher.FINISHED if self._dispatcher.finished else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Relay` reports this, because it is also told the cause of an error."""

    def save(self, checkpoint_path: str) -> None:
        """The workspace has all that a later run needs. Without this, Tune warns."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its searcher and callbacks, for snapshots that dabench never reads."""
        return Searcher, ()


class _Abort(BaseException):
    """Not an Exception, which Tune would catch."""


class _Relay(tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._dispatcher.started(trial.config["job"])

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._dispatcher.preempted(trial.config["job"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._dispatcher.ended(trial.config["job"], pruned=trial.last_result["racing"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        try:
            self._dispatcher.set_back(trial.config["job"], _setback(trial))
        except (RunAborted, StorageError) as error:
            raise _Abort(str(error)) from error

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self._dispatcher.tick()

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()


def _setback(trial: Any) -> Setback:
    """Tune gives a callback no exception, but leaves it in a file."""
    file = trial.pickled_error_file
    error = pickle.loads(Path(file).read_bytes()) if file else None
    cause = getattr(error, "cause", None)  # what the worker raised, unless it died
    if isinstance(cause, DiskFull):
        raise cause
    if isinstance(cause, Setback):
        return cause
    if isinstance(error, ray.exceptions.RayTaskError):
        return LostWorker(str(cause).strip().rpartition("\n")[2])
    killed_by_ray = "running low on memory" in Path(trial.error_file).read_text()
    return LostWorker(OUT_OF_MEMORY if killed_by_ray else "")
