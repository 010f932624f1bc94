"""Who sees what. This is the one place where a setting turns into images and labels."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from dabench.datasets.batches import common_channels
from dabench.datasets.splits import Part, hold_out, inductive, split_source, split_target
from dabench.datasets.store import Store
from dabench.orchestrator.trial.spec import TrialSpec

_open_store = lru_cache(maxsize=16)(Store)  # a worker keeps its data between trials


@dataclass(frozen=True)
class Parts:
    labelled: list[Part]  # a method gets these images and their labels
    unlabelled: Part | None  # and these images alone
    validation: list[Part]
    scored: Part
    channels: int  # the same for every method on a task


def split(spec: TrialSpec, data_dir: Path) -> Parts:
    task, protocol, seed = spec.task, spec.protocol, spec.seed
    *sources, target = (
        _open_store(data_dir, task.suite, domain, spec.data[domain]) for domain in task.domains
    )
    channels = common_channels(store.manifest for store in (*sources, target))
    if spec.hparams["setting"] == "supervised":
        known, scored = split_target(target, inductive(protocol), seed)
        train, validation = hold_out(known, protocol, seed)
        return Parts([train], None, [validation], scored, channels)

    adapted, scored = split_target(target, protocol, seed)
    pairs = [split_source(source, protocol, seed) for source in sources]
    return Parts(
        labelled=[train for train, _ in pairs],
        unlabelled=adapted if spec.hparams["setting"] == "da" else None,
        validation=[validation for _, validation in pairs],
        scored=scored,
        channels=channels,
    )
