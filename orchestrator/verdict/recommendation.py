"""The verdict on a task: which model to use, whether it is reliable, and what could be wrong."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dabench.datasets.store.manifest import some_classes
from dabench.errors import InputError
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.selection import AGREEMENT, NEIGHBOURS
from dabench.orchestrator.verdict.calibration import ACCURACY, confidences, find_threshold
from dabench.orchestrator.verdict.candidates import Candidate, baseline_of
from dabench.orchestrator.verdict.panel import Panel, panels
from dabench.orchestrator.verdict.reliability import doubt
from dabench.orchestrator.verdict.winners import Winner, find_winners

RARE = 0.1  # a class may be missing if it gets less than this fraction of an even share
LEAST_ACCURACY = 50  # in percent; with labels, a reliable model's interval lies above it


@dataclass(frozen=True)
class Recommendation:
    """The fields about source-only need such a baseline, and those from `labels` on need labels."""

    task: str
    trial_id: str
    model: str  # the row's name
    seed: int
    step: int
    reliable: bool
    doubt: str  # why it is not
    candidates: int
    score: float | None  # by the rule AGREEMENT
    source_only_score: float | None
    images: int
    changed: int | None  # how many of the images it labels differently from source-only
    rare_classes: list[str]
    risks: list[str]
    labels: int = 0
    accuracy: float | None = None  # in percent, with its 95% interval
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    threshold: float | None = None  # the labels with a higher confidence are ACCURACY right
    accepted: float | None = None  # their share of the images, in percent

    @property
    def headline(self) -> str:
        model = f"{self.model}: trial {self.trial_id}, seed {self.seed}"
        if self.reliable:
            return f"Use {model}."
        step = (
            "Label more images, and run the grid again with them"
            if self.labels
            else "Label 50 images to find out, and train on them with --labels"
        )
        return f"None of these models is reliable: {self.doubt}. {step}. The safest is {model}."

    @property
    def in_one_line(self) -> str:
        choice = "use" if self.reliable else "none is reliable; the safest is"
        return f"{self.task}: {choice} {self.model}, trial {self.trial_id}"

    @property
    def reasons(self) -> list[str]:
        return [*(self._by_labels() if self.labels else self._by_vote())]

    def _by_vote(self) -> Iterator[str]:
        if self.score is not None and self.candidates > 1:
            yield (
                f"Why: of {self.candidates} candidates, it agrees best with the vote of those that "
                f"can be trusted here, on {self.score:.1%} of the images. This is not an accuracy."
            )
        if self.changed:
            yield (
                f"It labels {self.changed:,} of {self.images:,} target images differently from "
                f"source-only on its backbone. So its accuracy on them is at most "
                f"{np.ceil(1000 * self.changed / self.images) / 10} points higher or lower."
            )

    def _by_labels(self) -> Iterator[str]:
        yield (
            f"Its accuracy is about {self.accuracy:.1f}% ({self.accuracy_low:.1f} to "
            f"{self.accuracy_high:.1f}, at 95%). Each of your {self.labels:,} labels scored a "
            "model that was trained and chosen without it."
        )
        if self.threshold is None:
            yield f"These labels show no confidence above which it is {ACCURACY:.0%} right."
        else:
            yield (
                f"Accept the labels with a confidence over {self.threshold:.2f}, which is "
                f"{self.accepted:.0f}% of the images, to be about {ACCURACY:.0%} right."
            )


def has_verdict(tables: Tables) -> bool:
    """Whether a run or a report of this grid gives one unasked."""
    asked = tables.grid.labels or tables.grid.selection in (AGREEMENT, NEIGHBOURS)
    rivals = (s.score for s in tables.standings() if s.score.setting != "supervised")
    return bool(asked) and _can_judge(tables) and any(score.chosen for score in rivals)


def recommend(tables: Tables) -> list[Recommendation]:
    if not _can_judge(tables):
        raise InputError(
            "Without labels, only frozen features can show that adapting did no harm. Run the "
            "grid with --set frozen=true or --labels, or score it with `dabench trial check`."
        )
    if not (found := panels(tables)):
        raise InputError(f"Every finished model of {tables.grid.name} is supervised.")
    return [*map(verdict_of, found)]


def marked_winners(tables: Tables, selection: str | None = None) -> list[Winner]:
    """Under a rule that takes the last step, as the verdict does, its models are `recommended`."""
    winners = find_winners(tables, selection)
    marks = {winner.selection for winner in winners} & {AGREEMENT, NEIGHBOURS} or tables.grid.labels
    chosen = (
        [panel.chosen.winner for panel in panels(tables)] if marks and _can_judge(tables) else []
    )
    models = {(w.trial_id, w.variant, w.step) for w in chosen}
    return [replace(w, recommended=(w.trial_id, w.variant, w.step) in models) for w in winners]


def temperature_of(tables: Tables, trial_id: str) -> float | None:
    for panel in panels(tables):
        for candidate in (c for c in panel.candidates if c.entry.trial_id == trial_id):
            return panel.temperature(candidate)
    return None


def verdict_of(panel: Panel) -> Recommendation:
    chosen, rows = panel.chosen, panel.rows
    winner, baseline = chosen.winner, baseline_of(chosen, panel.candidates)
    measured = _measured(panel)
    if not measured:
        cause = doubt(chosen, panel.candidates)
    elif measured["accuracy_low"] < LEAST_ACCURACY:
        cause = f"the best may be right on fewer than {LEAST_ACCURACY}% of the images"
    else:
        cause = ""
    rare = [] if cause or measured else _rare_classes(panel, [chosen, baseline or chosen])
    return Recommendation(
        *(winner.task, winner.trial_id, chosen.name, winner.seed, winner.step, not cause, cause),
        candidates=len(panel.candidates),
        score=chosen.agreement,
        source_only_score=baseline.agreement if baseline else None,
        images=len(rows),
        changed=int((chosen.labels_of(rows) != baseline.labels_of(rows)).sum())
        if baseline
        else None,
        rare_classes=rare,
        risks=[*_risks(panel, rare)],
        **measured,
    )


def _can_judge(tables: Tables) -> bool:
    return bool(tables.grid.labels) or all(entry.hparams.frozen for entry in tables.grid.entries)


def _measured(panel: Panel) -> dict[str, Any]:
    if not (sample := panel.sample):
        return {}
    names = "accuracy", "accuracy_low", "accuracy_high"
    found: dict[str, Any] = dict(
        zip(names, sample.accuracy(panel.right_after_choosing()), strict=True)
    )
    if temperature := panel.temperature(chosen := panel.chosen):
        every, labelled = (
            confidences(chosen.probabilities_of(rows), temperature)
            for rows in (panel.rows, sample.rows)
        )
        if threshold := find_threshold(every, labelled, panel.right(chosen), sample.weights):
            found |= {"threshold": threshold.confidence, "accepted": threshold.share}
    return found | {"labels": len(sample.rows)}


def _rare_classes(panel: Panel, models: list[Candidate]) -> list[str]:
    """Those that none of these models finds. One model alone may overlook a class."""
    classes = models[0].classes[: -1 if panel.open_set else None]
    counts = (np.bincount(m.labels_of(panel.rows), minlength=len(classes)) for m in models)
    most = np.max([own[: len(classes)] for own in counts], axis=0)
    return [classes[label] for label in np.flatnonzero(most < RARE * most.mean())]


def _risks(panel: Panel, rare: list[str]) -> Iterator[str]:
    classes = len(panel.chosen.classes) - panel.open_set
    if rare:
        yield (
            f"The target seems to have few or no images of {len(rare)} of the {classes} classes: "
            f"{some_classes(rare)}. If it has more, the models overlook them."
        )
    if panel.sample and (skipped := panel.sample.skipped):
        yield skipped
    entries = panel.tables.grid.entries
    on_task = (e for e in entries if f"{e.suite}/{e.task}" == panel.task and not e.is_helper)
    competed = {(c.entry.method, c.entry.variant, c.entry.seed) for c in panel.candidates}
    absent = {
        e.row_label or e.method: None
        for e in on_task
        if (e.method, e.variant, e.seed) not in competed and e.hparams.setting != "supervised"
    }
    if absent:
        yield f"Some trials have no score, and did not compete: {', '.join(absent)}."
