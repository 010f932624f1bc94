"""Which target images each selection rule may look at. No choice depends on an image's class."""

from dataclasses import dataclass

import numpy as np

from dabench.datasets.loading.splits import Part, split_target
from dabench.datasets.suite import UNLABELLED
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.parts import Parts
from dabench.seeds import derive_seed
from dabench.setting import Setting

MOST_PROBED = 1000  # the size of the DSN paper's labelled validation sets
HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Probes:
    """Rows of the target domain."""

    unlabelled: np.ndarray  # for the label-free rules: a sample of the images to adapt on
    held_out: np.ndarray  # for `domainbed_oracle`
    few: np.ndarray  # for `target_val`: a sample of `held_out`


def choose_probes(spec: TrialSpec, parts: Parts) -> Probes:
    """Where the protocol allows it, rules read only the labels of unscored images."""
    scored, seed = parts.scored, spec.seed
    if spec.hparams.setting is Setting.SUPERVISED:
        [validation] = parts.validation
        return Probes(scored.rows[:0], validation.rows, sample(validation, MOST_PROBED, seed))

    store = scored.store
    adapted, _ = split_target(store, spec.protocol, seed)
    adapts_when_scored = spec.hparams.setting is Setting.TEST_TIME
    unlabelled = sample(scored if adapts_when_scored else adapted, MOST_PROBED, seed)
    if spec.protocol.scored == "adapted" and spec.protocol.adapted < 1:
        rest = Part(store, np.setdiff1d(np.flatnonzero(store.splits == "train"), adapted.rows))
        return Probes(unlabelled, rest.rows, sample(rest, MOST_PROBED, seed))
    pool = scored if _has_labels(scored) and not _has_labels(adapted) else adapted
    if parts.few:  # a `semi` method trains on these labels, so no rule may validate on them
        pool = Part(store, np.setdiff1d(pool.rows, parts.few.rows))
    few = sample(pool, min(int(HELD_OUT_SHARE * len(pool)), MOST_PROBED), seed)
    return Probes(unlabelled, few, few)


def _has_labels(part: Part) -> bool:
    return bool((part.store.labels[part.rows] != UNLABELLED).any())


def sample(part: Part, count: int, seed: int) -> np.ndarray:
    """Up to this many of a part's rows, in order. A smaller sample lies within a larger one."""
    random = np.random.RandomState(derive_seed(seed, "probe", part.store.manifest.domain))
    return np.sort(random.permutation(part.rows)[:count])
