"""Who sees what. This is the one place where a setting turns into images and labels."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dabench.datasets.loading.batches import common_channels
from dabench.datasets.loading.label_sets import check_scored, select_classes
from dabench.datasets.loading.splits import Part, hold_out, inductive, split_source, split_target
from dabench.datasets.store.store import Store
from dabench.datasets.suite import UNLABELLED
from dabench.errors import InputError
from dabench.orchestrator.records.spec import Labels, TrialSpec
from dabench.seeds import derive_seed
from dabench.setting import Setting


@dataclass(frozen=True)
class Parts:
    labelled: list[Part]  # a method gets these images and their labels
    unlabelled: Part | None  # a method gets these target images, without labels
    validation: list[Part]
    scored: Part
    channels: int  # the same for every method on a task
    few: Part | None = None  # target images whose labels a `semi` method gets; none is scored

    def __post_init__(self) -> None:
        if self.scored.store.open_set:
            check_scored(self.scored.store, self.scored.rows)

    def over(self, change: Callable[[Store], Store]) -> "Parts":
        """The same rows of other stores."""

        def moved(part: Part) -> Part:
            return Part(change(part.store), part.rows)

        return Parts(
            [*map(moved, self.labelled)],
            self.unlabelled and moved(self.unlabelled),
            [*map(moved, self.validation)],
            moved(self.scored),
            self.channels,
            self.few and moved(self.few),
        )


def split(spec: TrialSpec, data_dir: Path) -> Parts:
    task, protocol, seed = spec.task, spec.protocol, spec.seed
    stores = [Store(data_dir, task.suite, domain, spec.data[domain]) for domain in task.domains]
    *sources, target = select_classes(stores, protocol)
    channels = common_channels(store.manifest for store in (*sources, target))
    if spec.hparams.setting is Setting.SUPERVISED:
        known, scored = split_target(target, inductive(protocol), seed)
        train, validation = hold_out(known, protocol, seed)
        return Parts([train], None, [validation], scored, channels)

    adapted, scored = split_target(target, protocol, seed)
    scored = _without_copies(scored, spec)
    setting, few = spec.hparams.setting, None
    if spec.labels:
        few = _labelled_by_the_user(target, spec.labels)
        scored = _without(scored, few)
    elif setting is Setting.SEMI:
        few = _label_a_few(adapted, spec.hparams.target_labels, seed)
        scored = _without(scored, few) if protocol.scored == "adapted" else scored
    pairs = [split_source(source, protocol, seed) for source in sources]
    return Parts(
        labelled=[train for train, _ in pairs],
        unlabelled=adapted if setting.adapts else None,
        validation=[validation for _, validation in pairs],
        scored=scored,
        channels=channels,
        few=few,
    )


def _label_a_few(adapted: Part, count: int, seed: int) -> Part:
    """Drawn without regard to class. A smaller count gives a subset of a larger one's images."""
    store = adapted.store
    unusable = [UNLABELLED, len(store.manifest.classes) - 1] if store.open_set else [UNLABELLED]
    rows = adapted.rows[~np.isin(store.labels[adapted.rows], unusable)]  # a head has no `unknown`
    if len(rows) < count:
        raise InputError(
            f"target_labels is {count:,}, but {store.manifest.domain} has only {len(rows):,} "
            "labelled images to adapt on."
        )
    random = np.random.RandomState(derive_seed(seed, "target labels", store.manifest.domain))
    return Part(store, np.sort(random.permutation(rows)[:count]))


def _labelled_by_the_user(target: Store, labels: Labels) -> Part:
    """Their store holds no other label. A head has no output for an image of another class."""
    classes = target.manifest.classes[: -1 if target.open_set else None]
    usable = {row: classes.index(name) for row, name in labels if name in classes}
    if not usable:
        raise InputError("Too few of the labels name a class that the sources have.")
    store = copy(target)
    store.labels = np.full_like(target.labels, UNLABELLED)
    store.labels[[*usable]] = [*usable.values()]
    return Part(store, np.array([*usable]))


def _without_copies(scored: Part, spec: TrialSpec) -> Part:
    if not spec.copies:
        return scored
    copies = set(spec.copies)
    rows = [row for row in scored.rows if scored.store.names[row] not in copies]
    if not rows:
        raise InputError(f"In {spec.task}, the sources hold every image that would be scored.")
    return Part(scored.store, np.array(rows))


def _without(scored: Part, few: Part) -> Part:
    """The scored images that are no copy of a labelled one, nor in its group, such as a track."""
    store = scored.store
    rows = scored.rows[~np.isin(store.groups[scored.rows], store.groups[few.rows])]
    if store.manifest.origin == "user":
        digests = np.array(store.digests)
        rows = rows[~np.isin(digests[rows], digests[few.rows])]
    if not len(rows):
        raise InputError(
            f"{len(few):,} target labels leave no image of {few.store.manifest.domain} to score."
        )
    return Part(scored.store, rows)
