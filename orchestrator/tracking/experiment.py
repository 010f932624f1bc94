"""A grid's experiment. Logging a result adds only what its run lacks, so it can be repeated."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from dabench.orchestrator.display.formats import to_csv, to_markdown
from dabench.orchestrator.display.view import lay_out
from dabench.orchestrator.leaderboard.scores import picks
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.records.result import Result

RUN_STATES = {
    "running": "RUNNING",
    "done": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
    "stopped": "KILLED",
}
LONGEST_TAG = 5000
LONGEST_NAME = 250
# Without this tag, MLflow's web page may show the experiment as a language model's.
KIND = {"mlflow.experimentKind": "custom_model_development"}
LEFT = "[left] "  # starts the name of a run whose trial is no longer in the grid


@dataclass(frozen=True)
class _Run:
    """What MLflow holds of a trial."""

    id: str
    name: str
    in_grid: str = "true"  # empty in the runs of the first release
    steps: int = 0  # of the last evaluation that the run holds
    state: str = "RUNNING"  # MLflow's word for it
    status: str = ""  # dabench's word for it
    ended: int | None = None  # milliseconds since 1970
    first_evaluated: str = ""  # a time, which tells two trainings of one trial apart

    def is_outdated_by(self, result: Result) -> bool:
        """Whether the run shows another training of the trial than this result does."""
        if self.status in ("done", "diverged"):
            return self.ended != _millis(result.updated)
        return result.final and self.first_evaluated not in ("", _first_evaluated(result))


class Experiment:
    def __init__(
        self, client: Any, name: str, artifacts: Path | None, trials: Mapping[str, Entry]
    ) -> None:
        self._client, self._names = client, _run_names(trials)
        if not client.get_experiment_by_name(name):
            client.create_experiment(name, artifacts.as_uri() if artifacts else None, KIND)
        self._experiment = client.get_experiment_by_name(name)
        self._id = self._experiment.experiment_id
        if self._experiment.lifecycle_stage == "deleted":
            client.restore_experiment(self._id)
        self._runs = self._find_runs()

    def mark_members(self) -> None:
        """Mark the runs whose trials have left the grid, and unmark those that have come back."""
        for trial_id, run in self._runs.items():
            in_grid = str(trial_id in self._names).lower()
            name = self._names.get(trial_id, LEFT + run.name.removeprefix(LEFT))
            if in_grid != run.in_grid:
                self._client.update_run(run.id, name=name[:LONGEST_NAME])
                self._client.set_tag(run.id, "in_grid", in_grid)
                self._runs[trial_id] = replace(run, name=name, in_grid=in_grid)

    def log(self, entry: Entry, result: Result) -> None:
        if result.status == "pending":
            return
        if (run := self._runs.get(entry.trial_id)) and run.is_outdated_by(result):
            # MLflow cannot remove points from a curve, so the trial needs a new run.
            self._client.delete_run(self._runs.pop(entry.trial_id).id)
        run = self._runs.get(entry.trial_id) or self._create_run(entry, result)
        state, news = RUN_STATES[result.status], [e for e in result.history if e.step > run.steps]
        if not news and (run.state, run.status) == (state, result.status):
            return
        metrics = [
            Metric(re.sub(r"[^\w/ -]|/(?=/|$)", "_", key), value, _millis(e.time), e.step)
            for e in news
            for key, value in {
                **e.losses,
                "accuracy/source_val": e.source_val,
                **{f"{metric}/target": value for metric, value in e.target.items()},
                **{f"label_free/{name}": value for name, value in e.label_free.items()},
                "steps": e.step,  # written last, because it marks how far the run is logged
            }.items()
        ] + [
            Metric(f"final/{rule}/{metric}", value, _millis(result.updated), pick.step)
            for rule, pick in picks(entry, result).items()
            for metric, value in pick.target.items()
        ]
        params = {"method": entry.method, "seed": entry.seed, **entry.hparams}
        tags = {**result.provenance, "error": result.error[:LONGEST_TAG], "status": result.status}
        tags["first_evaluated"] = run.first_evaluated or _first_evaluated(result)
        self._client.log_batch(
            run.id,
            metrics,
            [] if run.status else [Param(name, str(value)) for name, value in params.items()],
            [RunTag(name, value) for name, value in tags.items()],
        )
        ended = None if state == "RUNNING" else _millis(result.updated)
        if ended is not None:
            self._client.set_terminated(run.id, state, ended)
        elif state != run.state:
            self._client.update_run(run.id, state)
        self._runs[entry.trial_id] = replace(
            run,
            steps=news[-1].step if news else run.steps,
            state=state,
            status=result.status,
            ended=ended,
            first_evaluated=tags["first_evaluated"],
        )

    def attach(self, tables: Tables) -> None:
        """The leaderboard as the experiment's description and, on a server, as a file."""
        text = to_markdown(lay_out(tables))
        if len(text) > LONGEST_TAG:
            rest = "\n\nCut short. `dabench leaderboard show` has all of it."
            text = text[: LONGEST_TAG - len(rest)].rpartition("\n")[0] + rest
        self._client.set_experiment_tag(self._id, "mlflow.note.content", text)
        if (location := self._experiment.artifact_location).startswith("mlflow-artifacts:"):
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "leaderboard.csv")).write_bytes(to_csv(tables.under()))
                get_artifact_repository(location, self._client.tracking_uri).log_artifact(file)

    def _create_run(self, entry: Entry, result: Result) -> _Run:
        names = "trial_id", "suite", "task", "method", "variant", "seed", "sample", "data"
        tags = {name: str(getattr(entry, name)) for name in names}
        tags |= {"setting": str(entry.hparams.setting), "backbone": entry.hparams.backbone}
        started, name = _millis(result.updated - result.wall_seconds), self._names[entry.trial_id]
        created = self._client.create_run(self._id, started, tags | {"in_grid": "true"}, name)
        return _Run(created.info.run_id, name)

    def _find_runs(self) -> dict[str, _Run]:
        """By trial id. Runs that dabench did not log are left out."""
        runs, token = {}, None
        while True:
            page = self._client.search_runs([self._id], max_results=1000, page_token=token)
            for run in page:
                info, tags = run.info, run.data.tags
                if "trial_id" in tags:
                    runs[tags["trial_id"]] = _Run(
                        info.run_id,
                        info.run_name,
                        in_grid=tags.get("in_grid", ""),
                        steps=int(run.data.metrics.get("steps", 0)),
                        state=info.status,
                        status=tags.get("status", ""),
                        ended=info.end_time,
                        first_evaluated=tags.get("first_evaluated", ""),
                    )
            if not (token := page.token):
                return runs


def _run_names(trials: Mapping[str, Entry]) -> dict[str, str]:
    """MLflow's pages cut off a name after about 20 letters, so what tells runs apart is first."""
    domains = {name for entry in trials.values() for name in re.split("[:+]", entry.task)}
    short = {name: _shortest_start(name, domains) for name in domains}
    several_tasks = len({(entry.suite, entry.task) for entry in trials.values()}) > 1

    def named(entry: Entry) -> str:
        task = re.sub("[^:+]+", lambda name: short[name[0]], entry.task)
        sample = f" #{entry.sample}" if entry.sample else ""
        variant = f" ({entry.variant})" if entry.variant else ""
        name = f"seed {entry.seed} {entry.method}{sample}{variant} on {entry.suite}/{entry.task}"
        return (f"{task} " * several_tasks + name)[: LONGEST_NAME - len(LEFT)]

    return {trial_id: named(entry) for trial_id, entry in trials.items()}


def _shortest_start(name: str, names: set[str]) -> str:
    """Up to three letters with which none of the other names starts, or else all of it."""
    starts = (name[:length] for length in (1, 2, 3))
    return next((s for s in starts if sum(other.startswith(s) for other in names) == 1), name)


def _first_evaluated(result: Result) -> str:
    return str(_millis(result.history[0].time)) if result.history else ""


def _millis(seconds: float) -> int:
    return round(1000 * seconds)
