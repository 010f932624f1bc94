"""The loop's part of the batch-norm policy, which `methods/normalisation.py` describes.

It tells the method when target images come into play, and observes what they did.
"""

import zlib
from collections.abc import Iterable
from contextlib import ExitStack

import torch
from torch import nn

from dabench.datasets.loading.batches import Images
from dabench.methods import Method
from dabench.methods.normalisation import movable_norms, norms_in
from dabench.orchestrator.trial.evaluator import evaluating
from dabench.setting import Setting


class Statistics:
    def __init__(self, method: Method, setting: Setting) -> None:
        self._method, self._setting, s = method, setting, method.settings
        spans = method.stage_timeline.spans
        self._sees = [span.stage.sees if setting.adapts else "source" for span in spans]
        self._first = next((i for i, sees in enumerate(self._sees) if sees != "source"), None)
        # The checksums of every layer's statistics, just before the first target image.
        self.before_target: list[int] | None = None
        if setting.adapts and (s.passes != "joint" or method.takes_target_statistics(s)):
            device = next(method.parameters()).device
            method.source_norms.attach(movable_norms(method.encoder, s), held=s.passes == "held")
            method.source_norms.to(device)

    def begin(self, stage: int) -> None:
        self._enter(stage)
        if stage == self._first:
            self.before_target = _checksums(norms_in(self._method))
            self._method.source_norms.split_off()

    def resume(self, step: int, before_target: list[int] | None) -> None:
        self.before_target = before_target
        self._enter(self._method.stage_timeline.index_at(step - 1))

    def _enter(self, stage: int) -> None:
        own, sees = self._method.source_norms, self._sees[stage]
        if self._first is not None and stage > self._first and sees == "source":
            sees = "all"  # the source keeps the statistics that it has had since then
        if own.stage_sees != sees:
            own.stage_sees = sees
            self._method.train()

    def moved_by_target(self, adapted: Method | None, target: Images) -> bool | None:
        """Whether a layer that scores the target has statistics that the source did not give it.

        `adapted` is the copy that adapted while it was scored, if there is one.
        """
        method, before = self._method, self.before_target
        if not (self._setting.adapts or adapted) or not norms_in(method):
            return False
        if adapted:
            before = _checksums(norms_in(method))
        if before is None:  # the trial resumed from a checkpoint that did not hold them
            return None
        of_source = {*before, *_checksums(method.source_norms)}
        return not of_source.issuperset(_checksums(_scoring_layers(adapted or method, target)))


@torch.no_grad()
def _scoring_layers(method: Method, target: Images) -> list[nn.Module]:
    """A discriminator's or a generator's batch norm scores nothing."""
    called: list[nn.Module] = []
    with ExitStack() as hooks, evaluating(method):
        for norm in norms_in(method):
            hooks.enter_context(norm.register_forward_pre_hook(lambda n, _: called.append(n)))
        method.predict(next(target.in_order(len(target))), "target")
    return called


def _checksums(norms: Iterable[nn.Module]) -> list[int]:
    return [
        zlib.crc32(norm.get_buffer("running_mean").cpu().numpy().tobytes())
        for norm in norms
        if norm.track_running_stats
    ]
