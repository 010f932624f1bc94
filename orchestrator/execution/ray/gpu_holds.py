"""Keeps trials off a GPU for a while, by reserving it.

Ray can neither leave out one GPU of a node nor reserve a chosen one. So a hold asks for all the
node's GPUs, without CPUs, and gives up the other requests once one of them gets the right GPU.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

HOLD_MINUTES = 5  # then a trial tries the GPU again, because another job may have ended
SEARCH_SECONDS = 60  # a GPU that does not come free by then is training a trial after all


class Gpu(NamedTuple):
    node: str
    number: str  # as CUDA_VISIBLE_DEVICES names it on that node


def own_gpu() -> str:
    """The number of this worker's GPU, if it has one."""
    return ",".join(map(str, ray.get_gpu_ids()))


class _Holder:
    def gpu(self) -> str:
        return own_gpu()


class Hold:
    """One trial's share of a GPU, on a node that has `count` GPUs."""

    def __init__(self, gpu: Gpu, share: float, count: int) -> None:
        self.gpu, self.share = gpu, share
        there = NodeAffinitySchedulingStrategy(gpu.node, soft=False)
        options: Any = {"num_cpus": 0, "num_gpus": share, "scheduling_strategy": there}
        holder: Any = ray.remote(**options)(_Holder)
        self._holders = [holder.remote() for _ in range(count * int(1 / share))]
        self._unanswered = {holder.gpu.remote(): holder for holder in self._holders}
        self._until = time.monotonic() + SEARCH_SECONDS

    def lasts(self) -> bool:
        """Call this often: until the search has ended, it holds the node's free GPUs too."""
        answers, _ = ray.wait([*self._unanswered], timeout=0)
        for answer in answers:
            holder = self._unanswered.pop(answer)
            with suppress(ray.exceptions.RayError):  # its node has gone
                if ray.get(answer) == self.gpu.number:
                    self.release(keep=[holder])
                    self._until = time.monotonic() + 60 * HOLD_MINUTES
        return time.monotonic() < self._until

    def release(self, keep: Collection[Any] = ()) -> None:
        for holder in reversed(self._holders):  # the waiting ones first, so that none starts
            if holder not in keep:
                ray.kill(holder)
        self._holders, self._unanswered = [*keep], {}
