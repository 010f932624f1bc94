"""Whether a model can be relied on, judged without target labels.

Two models that never saw the target, on different networks, rarely make the same mistakes. So the
labels of the chosen model are believed if two such witnesses support them.
"""

from collections.abc import Sequence

import numpy as np

from dabench.orchestrator.leaderboard.agreement import MOST_IMAGES
from dabench.orchestrator.verdict.candidates import Candidate, shared_rows
from dabench.setting import Setting

LEAST_SUPPORT = 0.45  # 0 is chance, and 1 is certainty
LEAST_SUPPORT_IF_UNSAFE = 0.65  # for a lone witness, or a target that is far from the source
LEAST_NEARNESS = 0.5  # the mean cosine from a target image to its nearest source image


def doubt(chosen: Candidate, candidates: Sequence[Candidate]) -> str:
    """Why the chosen model is not reliable, or "" if it is."""
    if not chosen.stored_probabilities:
        return "their trials ran before dabench stored probabilities, or a bundle left those out"
    if chosen.objection:
        return f"none can be trusted here ({chosen.objection})"
    if not (witnesses := _witnesses(candidates)):
        return "no source_only model competed, so nothing shows that adapting did no harm"
    *_, support = sorted((_support(w, chosen) for w in witnesses), reverse=True)[:2]
    far = max(map(_nearness, witnesses)) < LEAST_NEARNESS
    alone = len(witnesses) < 2
    if far and (alone or support < LEAST_SUPPORT_IF_UNSAFE):
        return "the target's images look unlike any of the source's classes"
    if support < (LEAST_SUPPORT_IF_UNSAFE if alone else LEAST_SUPPORT):
        return "models that did not adapt are unsure about the target, or disagree about it"
    return ""


def _witnesses(candidates: Sequence[Candidate]) -> list[Candidate]:
    """One for each network. A text tower counts as a network of its own."""
    by_network: dict[tuple[str, ...], Candidate] = {}
    for candidate in candidates:
        keys = candidate.entry.hparams
        if keys.setting is Setting.DG and not (candidate.entry.parents or candidate.objection):
            by_network.setdefault((keys.backbone, keys.loop.weights, keys.prompt), candidate)
    return [*by_network.values()]


def _support(witness: Candidate, chosen: Candidate) -> float:
    """Its mean probability for the chosen model's labels, apart from `unknown`."""
    known = len(witness.classes) - witness.entry.is_open_set
    rows = shared_rows([witness, chosen])[:MOST_IMAGES]
    if not len(rows := rows[chosen.labels_of(rows) < known]):
        return 0
    shares = witness.probabilities_of(rows)[:, :known]
    own = shares[np.arange(len(rows)), chosen.labels_of(rows)] / shares.sum(1)
    return (own.mean() - 1 / known) / (1 - 1 / known)


def _nearness(witness: Candidate) -> float:
    """A text head's features are not trained to tell the classes apart, so they do not count."""
    stored = witness.tables.predictions.tensors(witness.entry.trial_id, "features")
    if "source" not in stored:
        return 1
    if witness.entry.hparams.prompt:
        return 0
    centre = stored["source"].astype(np.float32).mean(0)
    source, target = (_unit(stored[side] - centre) for side in ("source", "target"))
    return float((target @ source.T).max(1).mean())


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
