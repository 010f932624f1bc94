"""Checks the invariants that a method's scores rest on, by training it for a few steps."""

import io
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, get_args, get_type_hints

import torch

from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.registry import parse_task
from dabench.errors import InputError
from dabench.methods import Method, find_method
from dabench.methods.plugins.source import Plugin
from dabench.methods.registry import settings_class
from dabench.orchestrator.checks.check_suite import (
    FROZEN,
    SIDE,
    TASK,
    TRAIN_IMAGES,
    Edition,
    check_suite,
)
from dabench.orchestrator.checks.stand_ins import random_weights, tiny_clip
from dabench.orchestrator.execution.shared_stages import SharedTraining
from dabench.orchestrator.grid.keys import checked_keys, keys_of
from dabench.orchestrator.grid.resolve import Cell
from dabench.orchestrator.grid.rows import Row
from dabench.orchestrator.records.hparams import Hparams
from dabench.orchestrator.records.spec import TrialSpec, weights_fingerprint, weights_path
from dabench.orchestrator.trial.loop import ONE_THREAD, Training, train
from dabench.orchestrator.trial.sharing import SharedStage, shared_stage
from dabench.orchestrator.workspace.storage import Folder
from dabench.setting import Setting

SHARING_ADVICE = (
    "A SourceStage must list in `reads` each of the method's own keys that it depends on, "
    "and all that it learns must be a parameter or a buffer."
)


@dataclass(frozen=True)
class Finding:
    setting: str
    invariant: str
    status: Literal["holds", "broken", "raised", "unchecked"]
    cause: str = ""


def check_method(
    name: str, plugins: tuple[Plugin, ...] = (), keys: Mapping[str, Any] | None = None
) -> list[Finding]:
    """Each invariant in each of the method's settings, on made-up images."""
    method = find_method(name, plugins)
    given = checked_keys(method, keys or {})
    asked = {**method.assumes, **given}
    small = FROZEN if asked.get("frozen") else {}
    if asked.get("text_head"):
        small = FROZEN | {"backbone": tiny_clip(SIDE), "image_size": SIDE}
    fixed = {"weights": "none", "eval_every": 1, **method.assumes, **small, **given}
    if method.answers_unknown:
        fixed.setdefault("protocol", "open")
    if "target_labels" in keys_of(method):
        fixed.setdefault("target_labels", TRAIN_IMAGES // 4)
    with tempfile.TemporaryDirectory(prefix="dabench-check-") as folder:
        return [
            finding
            for setting in ([fixed["setting"]] if "setting" in fixed else _settings_of(method))
            for finding in _Check(method, plugins, fixed | {"setting": setting}, Path(folder)).run()
        ]


def _settings_of(method: type[Method]) -> tuple[str, ...]:
    forms = get_args(get_type_hints(settings_class(method))["setting"])
    return forms or (keys_of(method)["setting"].default,)


class _Check:
    """Each invariant's method returns what is wrong, or an empty string."""

    def __init__(
        self, method: type[Method], plugins: tuple[Plugin, ...], keys: dict[str, Any], folder: Path
    ) -> None:
        self._plugins, self._folder, self._setting = plugins, folder, Setting(keys["setting"])
        suite = check_suite("plain")
        self._cell = Cell(Row(method), suite, parse_task(suite, TASK), keys, {}, 1)
        self._hparams, self._backbone = self._cell.hparams, b""
        if self._hparams.frozen or self._hparams.prompt:
            self._backbone = random_weights(self._hparams.backbone, self._hparams.loop.image_size)
            self._hparams = Hparams(
                self._hparams | {"weights": weights_fingerprint(self._backbone)}
            )

    def run(self) -> Iterator[Finding]:
        invariants = {
            "a repeat gives the same weights": self.repeat,
            "target labels are sealed": self.labels,
            "target images are used as the setting says": self.images,
            "evaluating changes nothing": self.evaluation,
            "a resumed trial gives the same weights": self.resume,
            "a shared source stage gives the same weights": self.sharing,
        }
        comparable = True  # the others mean nothing unless two equal runs agree
        for invariant, check in invariants.items():
            if not comparable:
                yield Finding(self._setting, invariant, "unchecked")
                continue
            try:
                cause = check()
                finding = Finding(self._setting, invariant, "broken" if cause else "holds", cause)
            except Exception:
                cause = traceback.format_exc(limit=-3).strip()
                finding = Finding(self._setting, invariant, "raised", cause)
            comparable = finding.status == "holds" or check != self.repeat
            yield finding

    def repeat(self) -> str:
        advice = "Draw random numbers from torch alone, and keep no state on the class or module."
        return _blame(self._difference(self._train("plain")), advice)

    def labels(self) -> str:
        knows_some = self._setting.sees_target_labels
        other = self._train("other_test_labels" if knows_some else "other_labels")
        return _blame(self._difference(other), "The method must read only what its batches hold.")

    def images(self) -> str:
        difference = self._difference(self._train("other_images"), predictions=False)
        if self._setting is Setting.DG:
            return _blame(difference, "A `dg` method must not see target images.")
        return "" if difference else "Other target images gave the same weights: nothing adapts."

    def evaluation(self) -> str:
        advice = "`predict` must change no statistic, and `eval` must leave no lasting mark."
        return _blame(self._difference(self._train("plain", eval_every=10**9)), advice)

    def resume(self) -> str:
        spec = self._spec("plain")
        start = partial(self._start, "plain", spec)
        with ONE_THREAD.configured(spec.loop.deterministic):
            training = start()
            while next(training.run(), None):  # from a checkpoint at every step
                torch.save(training.state_dict(), checkpoint := io.BytesIO())
                training = start()
                training.load_state_dict(torch.load(io.BytesIO(checkpoint.getvalue())))
        advice = "What changes during training must be a parameter or a buffer."
        return _blame(self._difference(training), advice)

    def sharing(self) -> str:
        """Stores the stage from a trial that differs in all that the stage's name leaves out."""
        if not (stage := self._shared_stage(self._hparams)):
            return ""
        spec, folder = self._spec("other_images"), Folder(self._folder / "workspace")
        with ONE_THREAD.configured(spec.loop.deterministic):
            donor = self._start("other_images", replace(spec, hparams=self._other_keys(stage)))
            storing = SharedTraining(folder, stage, donor)
            for step in donor.run(storing.store_step):
                storing.store_end()
                if step == stage.steps:
                    break
            training = self._start("plain", self._spec("plain"))
            if not SharedTraining(folder, stage, training).replay():
                return "The stored stage gave other predictions. " + SHARING_ADVICE
            for _ in training.run():
                pass
        return _blame(self._difference(training), SHARING_ADVICE)

    def _shared_stage(self, hparams: Hparams) -> SharedStage | None:
        spec = replace(self._reference.spec, hparams=hparams)
        return shared_stage(self._cell.row.method, spec, self._reference.parts.channels)

    def _other_keys(self, stage: SharedStage) -> Hparams:
        """Changes each of the method's own keys, where that keeps the stage's name."""
        method, hparams = self._cell.row.method, self._hparams
        hints = get_type_hints(settings_class(method))
        for name in sorted(hints.keys() & hparams.keys() - {"setting"}):
            for value in _other_values(hparams[name], hints[name]):
                with suppress(InputError, ValueError):
                    other = Hparams(hparams | checked_keys(method, {name: value}))
                    sources = len(self._cell.task.sources)
                    if self._shared_stage(other) == stage and not self._cell.refusal(
                        other, sources
                    ):
                        hparams = other
                        break
        return hparams

    def _start(self, edition: Edition, spec: TrialSpec) -> Training:
        return Training(spec, self._folder / edition, ONE_THREAD, plugins=self._plugins)

    @cached_property
    def _reference(self) -> Training:
        return self._train("plain")

    def _difference(self, other: Training, predictions: bool = True) -> str:
        """The first tensor in which another run departs from the reference."""
        ours, theirs = (
            training.kept[training.step]  # in `test_time`, the copy that has adapted
            | ({"the last prediction": training.predictions()["target"][-1]} if predictions else {})
            for training in (self._reference, other)
        )
        return next((name for name in ours if not torch.equal(ours[name], theirs[name])), "")

    def _train(self, edition: Edition, **changes: Any) -> Training:
        spec = self._spec(edition)
        spec = replace(spec, hparams=Hparams(spec.hparams | changes))
        return train(spec, self._folder / edition, plugins=self._plugins)

    def _spec(self, edition: Edition) -> TrialSpec:
        method, task, suite = self._cell.row.method, self._cell.task, check_suite(edition)
        data = {d: prepare(suite, d, self._folder / edition).fingerprint for d in task.domains}
        if self._backbone:
            Folder(self._folder / edition).write(
                weights_path(self._hparams.loop.weights), self._backbone
            )
        protocol = suite.protocols[self._hparams.loop.protocol]
        return TrialSpec(method.name, method.version, task, protocol, data, self._hparams, seed=0)


def _blame(difference: str, advice: str) -> str:
    return f"The runs differ in {difference}. {advice}" if difference else ""


def _other_values(value: Any, kind: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value - 1]
    if isinstance(value, float):
        return [value / 2 or 0.25]
    return [choice for choice in get_args(kind) if isinstance(choice, str) and choice != value]
