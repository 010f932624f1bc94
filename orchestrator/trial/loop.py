"""The one training loop.

A step's batch, dropout and learning rate depend only on the seed and the step's number. So a
checkpoint needs no sampler, schedule or random state, and evaluating cannot disturb them.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dabench.datasets.loading.derived import images_of
from dabench.datasets.loading.splits import Part
from dabench.fields import from_stored
from dabench.methods import Method, find_method
from dabench.methods.plugins.backbones import restore_backbone
from dabench.methods.plugins.source import Plugin
from dabench.methods.registry import settings_class
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.selection import stalled, steps_to_keep
from dabench.orchestrator.trial.class_text import class_embeddings
from dabench.orchestrator.trial.compiler import compile_backbones
from dabench.orchestrator.trial.evaluator import Evaluator
from dabench.orchestrator.trial.feed import Feed
from dabench.orchestrator.trial.frozen import derive
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.inputs import inputs_of, view_of
from dabench.orchestrator.trial.meter import LossMeter
from dabench.orchestrator.trial.parts import split
from dabench.orchestrator.trial.pretrained import read_pretrained, without_frozen
from dabench.orchestrator.trial.probed import Probed, stack
from dabench.orchestrator.trial.scoring import target_predictions
from dabench.orchestrator.trial.stages import StageRunner
from dabench.orchestrator.trial.winograd import use_winograd
from dabench.seeds import derive_seed

ONE_THREAD = Hardware()


def train(
    spec: TrialSpec, data_dir: Path, hardware: Hardware = ONE_THREAD, plugins: Iterable[Plugin] = ()
) -> "Training":
    """Run a trial from its first step to its last."""
    with hardware.configured(spec.loop.deterministic):
        training = Training(spec, data_dir, hardware, plugins=plugins)
        for _ in training.run():
            pass
    return training


class Training:
    """A trial in progress. It holds the weights that `source_val` and the `keep` rules choose."""

    def __init__(
        self,
        spec: TrialSpec,
        data_dir: Path,
        hardware: Hardware,
        keep: Collection[str] = (),
        plugins: Iterable[Plugin] = (),
    ) -> None:
        self.spec, self.hardware, self.keep = spec, hardware, {"source_val", *keep}
        restore_backbone(spec.hparams.backbone, spec.backbone_definition, plugins := [*plugins])
        self.parts = derive(spec, split(spec, data_dir), data_dir, hardware.device)
        self._view = view = view_of(
            spec.loop, spec.hparams.backbone, self.parts.channels, hardware.device
        )
        self.inputs = inputs_of(self.parts)
        builds_backbone = spec.loop.weights != "none" and not self.inputs.frozen_width
        pretrained = read_pretrained(data_dir, spec.loop.weights) if builds_backbone else None
        classes = self.inputs.classes_among(self.parts.scored.store.manifest.classes)
        text = class_embeddings(spec, classes, data_dir) if spec.hparams.prompt else None
        problem = self.inputs.problem(spec, classes, pretrained, text)
        self.feed, self.evaluator = Feed(spec, self.parts, view), Evaluator(spec, self.parts, view)

        hardware.reseed(derive_seed(spec.seed, "initial weights"))
        kind = find_method(spec.method, plugins)
        self.method: Method = kind(from_stored(settings_class(kind), spec.hparams), problem)
        self.method.to(view.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.method.train()
        if spec.loop.compile != "none":
            compile_backbones(self.method, spec.loop.compile)
        elif spec.loop.winograd and hardware.device == "cpu":
            use_winograd(self.method)
        self._stages = StageRunner(self.method, spec, self.parts, self.feed, hardware)
        self.optimizer = self._stages.optimizer

        self.step = 0
        self.reused_steps = 0  # steps that another trial trained for this one
        self.train_seconds = 0.0
        self.meter = LossMeter()
        self.history: list[Evaluation] = []
        self._predicted: list[Tensor] = []  # one per evaluation
        self._probed: list[Probed] = []  # one per evaluation
        self.kept: dict[int, dict[str, Tensor]] = {}  # weights, by step

    @property
    def finished(self) -> bool:
        loop = self.spec.loop
        out_of_patience = 0 < loop.patience <= stalled(self.history)
        return self.step >= loop.steps or (
            out_of_patience and self._stages.may_stop_after(self.step)
        )

    def run(self, trained: Callable[[], None] = lambda: None) -> Iterator[int]:
        """Take the remaining steps, yielding after each so that the caller may checkpoint.

        `trained` is called between a step and its evaluation, to store a shared stage.
        """
        averaging = self._stages.averaging
        while not self.finished:
            with self._timed():
                self.take_step()
            with averaging.applied() if self.evaluation_due else nullcontext():
                trained()
                self.conclude_step()
            if self.finished:
                averaging.adopt()  # `patience` ends a trial before its last step
            yield self.step

    def take_step(self) -> None:
        losses = self._stages.take_step(self.step)
        self.step += 1
        self.meter.add(self.step, losses)

    def conclude_step(self) -> None:
        if self.step == self.spec.loop.steps:
            with self._timed():
                self._stages.begin_stages_at(self.step)  # a last stage may have hooks and no steps
        if self.evaluation_due:
            self.evaluate()

    @property
    def evaluation_due(self) -> bool:
        return self.step % self.spec.loop.eval_every == 0 or self.step == self.spec.loop.steps

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if self.evaluation_due:  # waiting for a GPU after every step would slow training
            self.hardware.wait()
        self.train_seconds += time.perf_counter() - started

    def evaluate(self) -> None:
        losses = self.meter.pop_means()
        with self._stages.precision():
            scores = self.evaluator.evaluate(self.method, self.step)
        self.history.append(
            Evaluation(
                step=self.step,
                competes=self.step > self.method.warm_up_steps,
                source_val=scores.source_val,
                losses=losses,
                time=time.time(),
                label_free=scores.label_free,
                **scores.sealed,
            )
        )
        self._predicted.append(scores.predicted)
        self._probed.append(scores.probed)
        validates = self.method.source_validates
        steps = {s for rule in self.keep for s in steps_to_keep(rule, self.history, validates)}
        self.kept = {step: weights for step, weights in self.kept.items() if step in steps}
        if self.step in steps or self.finished:
            self.kept[self.step] = self.weights(self.evaluator.adapted)

    def predictions(self) -> dict[str, Tensor]:
        """The predicted labels, with one row per evaluation, and which image each column is."""
        validation = np.concatenate([np.arange(0), *(part.rows for part in self.parts.validation)])
        predicted, steps = torch.stack(self._predicted), [e.step for e in self.history]
        source, target = predicted.tensor_split([len(validation)], dim=1)
        return {
            "source_val": source.clone(),
            "source_val_rows": torch.tensor(validation),
            **target_predictions(steps, target, self.parts.scored, self.evaluator.probes),
        }

    def outputs(self) -> dict[str, dict[str, Tensor]]:
        """The tensors that a finished trial stores, by file."""
        outputs = {
            f"weights-{step}": without_frozen(kept, self.method) for step, kept in self.kept.items()
        }
        outputs["predictions"] = self.predictions()
        outputs["probabilities"] = self.evaluator.probabilities()
        if len(self._probed) == len(self.history):  # the first release's checkpoints hold none
            outputs["probed"] = stack(self._probed)
        outputs["features"] = self.evaluator.features(self.method, self.step)
        self.hardware.reseed(derive_seed(self.spec.seed, "pictures"))
        if pictures := self.evaluator.pictures(self.method):
            outputs["pictures"] = pictures
        return outputs

    @property
    def needs_backbone(self) -> bool:
        """Whether the stored weights make a model only together with the pretrained file."""
        lacks = (len(without_frozen(kept, self.method)) < len(kept) for kept in self.kept.values())
        return self.spec.hparams.frozen or any(lacks)

    def target_moved_statistics(self) -> bool | None:
        scored = self.parts.scored
        with self._stages.precision():
            return self._stages.statistics.moved_by_target(
                self.evaluator.adapted, images_of(Part(scored.store, scored.rows[:2]), self._view)
            )

    def weights(self, copy: Method | None = None) -> dict[str, Tensor]:
        return {
            name: value.to("cpu", copy=True).contiguous()
            for name, value in (copy or self.method).state_dict().items()
        }

    def state_dict(self) -> dict[str, Any]:
        self.meter.read()
        return {
            "step": self.step,
            "reused_steps": self.reused_steps,
            "train_seconds": self.train_seconds,
            "method": self.method.state_dict(),
            "optimizer": self.optimizer.inner.state_dict(),
            "average": self._stages.averaging.state_dict(),
            "statistics": self._stages.statistics.before_target,
            "loss_totals": self.meter.totals,
            "history": [asdict(evaluation) for evaluation in self.history],
            "predictions": self._predicted,
            "probed": [vars(probed) for probed in self._probed],
            "kept": self.kept,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.train_seconds = state["step"], state["train_seconds"]
        self.reused_steps = state.get("reused_steps", 0)
        self.method.load_state_dict(state["method"])
        self.optimizer.inner.load_state_dict(state["optimizer"])
        self._stages.averaging.load_state_dict(state.get("average", {}))
        self._stages.statistics.resume(self.step, state.get("statistics"))
        self.meter.totals = state["loss_totals"]
        self.history = [from_stored(Evaluation, evaluation) for evaluation in state["history"]]
        self._predicted, self.kept = state["predictions"], state["kept"]
        self._probed = [Probed(**probed) for probed in state.get("probed", ())]
