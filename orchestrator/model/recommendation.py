"""The verdict for a target without labels: which model to use, why, and what could be wrong.

It reads no target label, and estimates no accuracy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dabench.datasets.loading.label_sets import UNKNOWN
from dabench.datasets.store.manifest import some_classes
from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.metrics import OPEN_SET_METRICS
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.candidates import (
    Candidate,
    baseline_of,
    read_candidates,
    shared_rows,
)
from dabench.orchestrator.model.winners import find_winners
from dabench.orchestrator.selection import NEIGHBOURS

RARE = 0.25  # a class may be missing if it gets less than this fraction of an even share


@dataclass(frozen=True)
class Recommendation:
    """The verdict on one task. The fields about source-only are None without such a baseline."""

    task: str
    trial_id: str
    model: str  # the method, with its variant
    seed: int
    step: int
    candidates: int
    score: float | None  # by the rule NEIGHBOURS
    source_only_score: float | None
    images: int
    changed: int | None  # how many of the images it labels differently from source-only
    rare_classes: list[str]
    risks: list[str]

    def reasons(self) -> Iterator[str]:
        against = ""
        if self.source_only_score is not None:
            against = f", against {self.source_only_score:.3f} for source_only"
        yield (
            f"Why: of {self.candidates} candidates, it is the best at giving similar target images "
            f"the same label and keeping other images apart. It scores {self.score:.3f}{against}. "
            "Random labels score about 0, and so does one label for all. This is not an accuracy."
        )
        if self.changed is not None:
            yield (
                f"It labels {self.changed:,} of {self.images:,} target images differently from "
                f"source_only. So its accuracy on them is at most "
                f"{np.ceil(1000 * self.changed / self.images) / 10} points higher or lower."
            )


def recommend(tables: Tables) -> list[Recommendation]:
    """One per task. `trial winners` marks the same trials as `recommended`."""
    rivals = [w for w in find_winners(tables, NEIGHBOURS) if w.selection == NEIGHBOURS]
    if not rivals:
        raise InputError(f"Every finished model of {tables.grid.name} is supervised.")
    by_task = grouped(rivals, lambda winner: winner.task)
    return [_on_task(tables, read_candidates(tables, winners)) for winners in by_task]


def rare_classes(labels: np.ndarray, classes: Sequence[str]) -> list[str]:
    """A label beyond `classes`, which is an open-set task's `unknown`, is not counted."""
    counts = np.bincount(labels, minlength=len(classes))[: len(classes)]
    limit = RARE * counts.sum() / len(classes)
    return [name for name, count in zip(classes, counts, strict=True) if count < limit]


def _on_task(tables: Tables, candidates: Sequence[Candidate]) -> Recommendation:
    [best] = (candidate for candidate in candidates if candidate.winner.recommended)
    winner, baseline = best.winner, baseline_of(best, candidates)
    images, changed = len(best.rows), None
    if baseline and len(rows := shared_rows([best, baseline])):
        images, changed = len(rows), int((best.labels_of(rows) != baseline.labels_of(rows)).sum())
    open_set = winner.metric in OPEN_SET_METRICS
    classes = tables.results[winner.trial_id].classes[: -1 if open_set else None]
    # Some methods spread the labels evenly, which hides a missing class. Source-only does not.
    found = {name for c in (best, baseline or best) for name in rare_classes(c.labels, classes)}
    rare = [name for name in classes if name in found]
    return Recommendation(
        task=winner.task,
        trial_id=winner.trial_id,
        model=winner.name,
        seed=winner.seed,
        step=winner.step,
        candidates=len(candidates),
        score=winner.rule_score,
        source_only_score=baseline.winner.rule_score if baseline else None,
        images=images,
        changed=changed,
        rare_classes=rare,
        risks=[*_target_risks(rare, classes, open_set), *_grid_risks(tables, best, candidates)],
    )


def _target_risks(rare: Sequence[str], classes: Sequence[str], open_set: bool) -> Iterator[str]:
    if rare:
        yield (
            f"The target may lack {len(rare)} of the {len(classes)} classes: {some_classes(rare)}. "
            "This model or source_only gives them few or no images. If they are missing, "
            "adaptation may have pushed images into them. If not, that model overlooks them."
        )
    yield "A group of similar images can all get the same wrong label. The score cannot see that."
    if open_set:
        yield f"The score was not made to judge how well a model answers `{UNKNOWN}`."
    else:
        yield "An image of a class that the source lacks still gets one of the source's labels."


def _grid_risks(tables: Tables, best: Candidate, candidates: Sequence[Candidate]) -> Iterator[str]:
    winner = best.winner
    if not (best.is_source_only or baseline_of(best, candidates)):
        yield "No source_only model competed, so nothing shows that adapting helped."
    on_task = (e for e in tables.grid.entries if f"{e.suite}/{e.task}" == winner.task)
    competed = {(c.winner.method, c.winner.variant, c.winner.seed) for c in candidates}
    absent = {e.method: None for e in on_task if (e.method, e.variant, e.seed) not in competed}
    if absent:
        yield f"Some trials have no score, and did not compete: {', '.join(absent)}."
    keys = "backbone", "weights", "image_size"
    if len({tuple(candidate.hparams[key] for key in keys) for candidate in candidates}) > 1:
        yield "The candidates have different frozen features, so their scores are not comparable."
