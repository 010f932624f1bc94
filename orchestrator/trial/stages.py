"""Runs a method's stages, one step at a time.

Which hooks run follows from the step's number alone, so a trial can resume inside a stage.
"""

from contextlib import AbstractContextManager

import torch

from dabench.methods import Batch, Losses, Method, Optimizer
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.averaging import Averaging
from dabench.orchestrator.trial.feed import Feed
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.parts import Parts
from dabench.orchestrator.trial.passes import Passes
from dabench.orchestrator.trial.statistics import Statistics
from dabench.seeds import derive_seed


class StageRunner:
    def __init__(
        self, method: Method, spec: TrialSpec, parts: Parts, feed: Feed, hardware: Hardware
    ) -> None:
        self._method, self._spec, self._feed, self._hardware = method, spec, feed, hardware
        self.statistics = Statistics(method, spec.hparams.setting)
        self.optimizer = Optimizer(method.groups(), method.settings)
        self._spans = method.stage_timeline.spans
        self._trainable = _trainable(method)
        self._data = [
            Passes(span.stage, method, feed, parts.validation, spec.loop.batch_size)
            for span in self._spans
        ]
        self.averaging = Averaging(method, self._data, self._rehearse)

    def take_step(self, step: int) -> Losses:
        self.begin_stages_at(step)
        index = self._method.stage_timeline.index_at(step)
        method, stage = self._method, self._spans[index].stage

        self._hardware.reseed(derive_seed(self._spec.seed, "step", step))
        if self._spec.loop.compile == "graphs":
            torch.compiler.cudagraph_mark_step_begin()
        batch = self._feed.batch(step, stage)
        if stage.update:
            self.optimizer.scale_learning_rates(method.lr_factor(step))
            with self.precision(weights_change=True):
                losses = stage.update(method, batch, self.optimizer)
            self.optimizer.zero_grad()  # a checkpoint holds no gradients, so none may carry over
            method.train()
        else:
            losses = self._losses(batch)
            self.optimizer.scale_learning_rates(method.lr_factor(step))
            self.optimizer.minimise(losses)
        if stage.after_step:
            with self.precision(weights_change=True):
                stage.after_step(method, batch, self._data[index])
            self._after_hook()
        self.averaging.after_step(step)
        if step + 1 == self._spans[index].stop:
            self._run_hook(index, "end")
        return losses

    def _losses(self, batch: Batch) -> Losses:
        with self.precision():
            return self._method.step_losses(batch)

    def _rehearse(self, step: int) -> None:
        """Runs a step's passes for batch norm's statistics, and moves no weight."""
        method, stage = self._method, self._method.stage_timeline.at(step).stage
        self._hardware.reseed(derive_seed(self._spec.seed, "step", step))
        batch = self._feed.batch(step, stage)
        if stage.update:
            idle = Optimizer(method.groups(), method.settings)
            idle.scale_learning_rates(0)
            with self.precision(weights_change=True):
                stage.update(method, batch, idle)
            idle.zero_grad()
        else:
            self._losses(batch)
        method.train()

    def begin_stages_at(self, step: int) -> None:
        """A stage of no steps also ends here."""
        for index, span in enumerate(self._spans):
            if span.start == step:
                self.statistics.begin(index)
                if span.stage.resets_optimizer:
                    self.optimizer.reset()
                self._run_hook(index, "begin")
                if span.stop == step:
                    self._run_hook(index, "end")

    def may_stop_after(self, step: int) -> bool:
        """`patience` must not skip a later stage or an `end` hook: they are part of the method."""
        last = self._spans[-1]
        return step > last.start and not last.stage.end

    def precision(self, weights_change: bool = False) -> AbstractContextManager[None]:
        """Autocast keeps its bfloat16 copies of the weights, unless it is told that they change."""
        reduced = self._spec.loop.precision == "bfloat16"
        return torch.autocast(
            self._hardware.device, torch.bfloat16, enabled=reduced, cache_enabled=not weights_change
        )

    def _run_hook(self, index: int, name: str) -> None:
        if hook := getattr(self._spans[index].stage, name):
            self._hardware.reseed(derive_seed(self._spec.seed, name, index))
            with self.precision(weights_change=True):
                hook(self._method, self._data[index])
            self._after_hook()

    def _after_hook(self) -> None:
        self._method.train()
        if _trainable(self._method) != self._trainable:
            raise RuntimeError(
                "A hook changed `requires_grad`, which neither the optimiser nor a checkpoint "
                "follows. To hold some weights during a stage, compute under `torch.no_grad()`, "
                "or step with `optimizer.minimise(losses, only=…)`."
            )


def _trainable(method: Method) -> list[bool]:
    return [parameter.requires_grad for parameter in method.parameters()]
