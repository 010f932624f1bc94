"""A leaderboard as people read it: methods by tasks, with every caveat beside its number."""

from collections.abc import Sequence
from dataclasses import dataclass

from dabench.orchestrator.leaderboard.scores import AVERAGE, Score, grouped
from dabench.orchestrator.selection import RULES

LABELS = ("method", "setting", "backbone")
UNITS = {"accuracy": "%", "class_accuracy": "%", "angle_error": "degrees"}
DATA_NOTES = {
    "modified": "not the publisher's own files, so not comparable with published figures",
    "stand_in": "a generated stand-in",
    "user": "your own images",
}


@dataclass(frozen=True)
class View:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def lay_out(scores: Sequence[Score]) -> list[View]:
    """A table for each suite and metric, from scores under one rule."""
    return [_table(group) for group in grouped(scores, lambda s: (s.suite, s.metric))]


def _table(scores: Sequence[Score]) -> View:
    first = scores[0]
    tasks = list(dict.fromkeys(score.task for score in scores))
    rows = []
    for row in grouped(scores, lambda s: (s.method, s.variant, s.setting, s.backbone)):
        cells, own = {score.task: _cell(score) for score in row}, row[0]
        name = f"{own.method} ({own.variant})" if own.variant else own.method
        rows.append([name, own.setting, own.backbone, *(cells.get(task, "–") for task in tasks)])
    over = f"mean ± standard error over {first.seeds_planned} seeds"
    title = f"{first.suite}: {first.metric} ({UNITS[first.metric]}), "
    title += over if first.seeds_planned > 1 else "one seed"
    return View(title, [*LABELS, *tasks], rows, _notes(scores))


def _cell(score: Score) -> str:
    if not score.seeds:
        return score.note
    text = f"{score.mean:.1f}" + (f" ± {score.stderr:.1f}" if score.seeds > 1 else "")
    text += "†" if score.transductive else ""
    if score.seeds < score.seeds_planned:
        return f"{text} ({score.seeds}/{score.seeds_planned} seeds: {score.note})"
    return f"{text} ({score.note})" if score.note else text


def _notes(scores: Sequence[Score]) -> list[str]:
    rule = scores[0].selection
    notes = [f"Selection: {rule}, {RULES[rule].description}."]
    scores = [score for score in scores if score.task != AVERAGE]
    for data, meaning in DATA_NOTES.items():
        if tasks := dict.fromkeys(score.task for score in scores if score.data == data):
            notes.append(f"Data of {', '.join(tasks)}: {meaning}.")
    if protocols := sorted({score.protocol for score in scores} - {"default"}):
        notes.append(f"Protocol: {', '.join(protocols)}.")
    if any(score.transductive for score in scores):
        notes.append("† Transductive: adapted on the images that are scored, without their labels.")
    if any(score.setting == "supervised" for score in scores):
        notes.append("Supervised rows train on target labels: a ceiling, not a rival.")
    return notes
