"""Stops weak search samples early, by asynchronous successive halving within each race."""

import math
from collections import defaultdict
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from dabench.orchestrator.execution.job import Job


class Races(FIFOScheduler):
    """At a quarter and at half of its steps, a sample goes on if it is in the better half so far.

    Only the samples of one race are compared, because scores differ between tasks and seeds.
    """

    def __init__(self) -> None:
        super().__init__()
        self._races: dict[str, ASHAScheduler] = defaultdict(_halving)

    def enter(self, job: Job, tune_controller: Any = None) -> None:
        if job.race:
            self._races[job.race.name].on_trial_add(tune_controller, _runner(job))

    def goes_on(self, job: Job, standing: dict[str, float], tune_controller: Any = None) -> bool:
        if not job.race or math.isnan(standing["score"]):
            return True
        race = self._races[job.race.name]
        verdict = race.on_trial_result(tune_controller, _runner(job), standing)
        return job.race.protected or verdict == self.CONTINUE

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.enter(trial.config["job"], tune_controller)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        stops = result["racing"] and not self.goes_on(trial.config["job"], result, tune_controller)
        return self.STOP if stops else self.CONTINUE


def _runner(job: Job) -> Any:
    """Tune gives a retried job a new id. Under our own id, the job does not race against itself."""
    return SimpleNamespace(trial_id=job.spec.id)


def _halving() -> ASHAScheduler:
    return ASHAScheduler(
        "share",
        "score",
        "max",
        max_t=1,
        grace_period=0.25,  # type: ignore[arg-type]
        reduction_factor=2,
        stop_last_trials=False,
    )
