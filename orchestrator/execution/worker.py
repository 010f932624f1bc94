"""One attempt at a trial, from wherever the last one left it."""

import hashlib
import os
import platform
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from dabench import __version__
from dabench.orchestrator.execution import gpu
from dabench.orchestrator.execution.checkpoints import Checkpoints
from dabench.orchestrator.execution.faults import describe, raise_if_setback
from dabench.orchestrator.execution.fitness import check_worker
from dabench.orchestrator.execution.heartbeat import Heartbeat
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.execution.shared_stages import SharedTraining, is_stored
from dabench.orchestrator.records.evaluation import Diverged, Evaluation
from dabench.orchestrator.records.result import Result, Status
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.label_free import SCORES
from dabench.orchestrator.trial.loop import Training
from dabench.orchestrator.trial.pretrained import pretrained_file
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.storage import StorageError
from dabench.orchestrator.workspace.workspace import Workspace
from dabench.source import source_commit, source_digest


def run_job(job: Job, node: str = "") -> None:
    """The trial's own faults are recorded. Those of the node or its storage are raised."""
    attempt = Attempt(job, node)
    while attempt.advance():
        pass


def provenance(spec: TrialSpec) -> dict[str, str]:
    return {
        "dabench_version": __version__,
        "source_digest": source_digest(),
        "source_commit": source_commit(),
        "engine_version": str(spec.engine_version),
        "method_version": str(spec.method_version),
        "torch_version": str(torch.__version__),
        "python_version": platform.python_version(),
    }


class Attempt:
    """`on_error` gets a trial's own error before it is recorded."""

    def __init__(
        self,
        job: Job,
        node: str,
        on_step: Callable[[], None] = lambda: None,
        on_error: Callable[[BaseException], None] = lambda error: None,
    ) -> None:
        check_worker(job)
        self._on_step, self._on_error = on_step, on_error
        self.job, self.workspace, self.id = job, Workspace(job.workspace), job.spec.id
        self.earlier, self.started = self.workspace.result(self.id), time.monotonic()
        device = gpu.DEVICE if job.share.gpus else "cpu"
        self.hardware, self.node = Hardware(device, job.share.cpus), node
        self.checkpoints = Checkpoints(self.workspace.folder, self.id, job.checkpoint_every)
        self._data = DataFolder(job.data_dir, job.copy_data)
        self.training: Training | None = None
        self.storing: SharedTraining | None = None
        self.starts = list(self.earlier.starts)
        self.heartbeat = Heartbeat(self._beat, job.plugins)

    def advance(self) -> Evaluation | None:
        """Train to the end or, in a race, to the next evaluation that competes, which is returned.

        The worker writes nothing between calls, so the driver may then record the trial as stopped.
        """
        try:
            if not self.earlier.final:
                deterministic = self.job.spec.loop.deterministic
                with self.heartbeat.beating(), self.hardware.configured(deterministic):
                    return self._train()
        except StorageError:
            raise
        except Diverged as error:
            self.workspace.finish(self.id, self._result("diverged", error=str(error)), {})
        except (Exception, SystemExit) as error:
            raise_if_setback(error)
            gpu.raise_if_to_blame(error, self.job.share.gpus)
            self._on_error(error)
            failure = self._result(
                "failed", error=describe(error), traceback=traceback.format_exc()
            )
            self.workspace.save_attempt(self.id, failure)
        finally:
            self.workspace.tidy(self.id)
        return None

    def _train(self) -> Evaluation | None:
        training = self.training or self._start()
        for step in training.run(self.storing.store_step) if self.storing else training.run():
            self.heartbeat.stepped()
            self._on_step()
            if self.storing:
                self.storing.store_end()
            if training.finished:
                break
            if self.checkpoints.due:
                self.checkpoints.save(training)
                with suppress(StorageError):
                    if self.workspace.result(self.id).final:  # another worker has finished it
                        return None
            latest = training.history[-1] if training.history else None
            if self.job.race and latest and latest.step == step and latest.competes:
                self._beat()
                return latest
        self._finish(training)
        return None

    def _start(self) -> Training:
        job = self.job
        self.workspace.save_spec(job.spec)
        self._data.pull_trial(job.spec)
        training = self._load(self._data.local)
        self.starts.append(training.step)
        self._beat()
        return training

    def _load(self, data_dir: Path, may_replay: bool = True) -> Training:
        """From its own checkpoint, else from the shared stage that another trial has stored."""
        job, folder = self.job, self.workspace.folder
        training = Training(job.spec, data_dir, self.hardware, job.keep, job.plugins)
        stored = may_replay and job.shared and is_stored(folder, job.shared)
        shared = None
        if job.shared and (stored or job.stores_shared):
            shared = SharedTraining(folder, job.shared, training)
        self.checkpoints.restore(training)
        self.training, self.storing = training, shared if job.stores_shared else None
        if shared and stored and not training.step and not shared.replay():
            return self._load(data_dir, may_replay=False)
        return training

    def _finish(self, training: Training) -> None:
        files = {f"{name}.safetensors": save(held) for name, held in training.outputs().items()}
        if needs_backbone := training.needs_backbone:
            weights, data = self.job.spec.loop.weights, self._data.local
            self.workspace.save_backbone(weights, lambda: pretrained_file(data, weights))
        result = self._result(
            "done",
            weights_sha256=hashlib.sha256(save(training.kept[training.step])).hexdigest(),
            classes=training.parts.scored.store.manifest.classes,
            inputs=vars(training.inputs),
            needs_backbone=needs_backbone,
            target_moved_statistics=training.target_moved_statistics(),
        )
        self.workspace.finish(self.id, result, files)

    def _beat(self, stall: str = "", stack: str = "") -> None:
        with suppress(StorageError):
            running = self._result("running", error=stall, traceback=stack)
            self.workspace.save_attempt(self.id, running)

    def _result(self, status: Status, **details: Any) -> Result:
        training, earlier = self.training, self.earlier
        return Result(
            status,
            steps=training.step if training else earlier.steps,
            history=list(training.history if training else earlier.history),
            train_seconds=training.train_seconds if training else earlier.train_seconds,
            wall_seconds=earlier.wall_seconds + time.monotonic() - self.started,
            starts=list(self.starts),
            source_stage=self.job.shared.name if self.job.shared else "",
            reused_steps=training.reused_steps if training else earlier.reused_steps,
            label_free_scores=list(SCORES),
            provenance={
                **provenance(self.job.spec),
                "device": self.hardware.name,
                "threads": str(self.hardware.threads),
                "gpu_share": f"{self.job.share.gpus:g}",
                "gpu": os.environ.get("CUDA_VISIBLE_DEVICES", "") if self.job.share.gpus else "",
                "node": self.node,
            },
            **details,
        )
