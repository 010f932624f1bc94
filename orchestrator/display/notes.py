"""The notes under a table: what its signs mean, and where its rows are not equals."""

from collections.abc import Callable, Iterator, Sequence

from dabench.grouping import grouped
from dabench.orchestrator.display.names import Names
from dabench.orchestrator.display.weights import on_weights
from dabench.orchestrator.leaderboard.scores import AVERAGE, Score
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.setting import Setting

SETTINGS = {
    Setting.DG: "domain generalization, which sees the sources only",
    Setting.DA: "domain adaptation, which also sees unlabelled target images",
    Setting.SOURCE_FREE: "a source model, then unlabelled target images alone",
    Setting.TEST_TIME: "a source model, which adapts while it is scored",
    Setting.SEMI: "domain adaptation with a few target labels",
    Setting.SUPERVISED: "training on target labels: a ceiling, not a rival",
}
DATA = {
    "modified": "not the publisher's own files, so not comparable with published figures",
    "stand_in": "a generated stand-in",
    "user": "your own images",
}
EXPOSURES = {
    "†": "Transductive: adapted on the images that are scored, without their labels",
    "‡": "Test-time: adapted on the scored images batch by batch, so their order matters",
}
BEST = "★ The best mean of the rows that train on no target label."


def exposure(score: Score) -> str:
    """The sign of a score whose method adapted on the scored images."""
    return "‡" if score.setting is Setting.TEST_TIME else "†" * score.transductive


def on_settings(standings: Sequence[Standing]) -> list[str]:
    used = {standing.score.setting for standing in standings}
    return [f"Setting {name}: {meaning}." for name, meaning in SETTINGS.items() if name in used]


def on_marks(standings: Sequence[Standing]) -> Iterator[str]:
    marks = {standing.mark for standing in standings}
    if "best" in marks:
        yield BEST
    if "tied" in marks:
        yield "≈ As good as the best, within a point."
    if "unsure" in marks:
        yield "? Too few seeds to tell it from the best."
    if any(standing.negative_transfer for standing in standings):
        yield "↓ Worse than its baseline (95%)."


def on_fairness(standings: Sequence[Standing], names: Names) -> Iterator[str]:
    """Every table that shows a gain or a mark has these notes."""

    def unlike(other: Standing | None, differences: Sequence[str]) -> str:
        return (
            f"{names.row(other.score)}: {', '.join(differences)}" if other and differences else ""
        )

    for rows, text in _alike(
        standings, names, lambda s: unlike(s.baseline, s.baseline_differences)
    ):
        yield f"Unmatched baseline: {rows}, beside {text}."
    for rows, text in _alike(
        standings, names, lambda s: unlike(s.best_rival, s.budget_differences)
    ):
        yield f"Unequal budgets: {rows}, beside the best row {text}."
    remarks: dict[str, Callable[[Standing], object]] = {
        "Added as a matched baseline: {}.": lambda s: all(e.added for e in s.defaults),
        "No comparable baseline, so no gain: {}.": lambda s: s.lacks_baseline,
        "The baseline of {} has the best of the table's thresholds.": _has_best_threshold,
        "Batch norm sees target images in {}, which alone may give a gain.": (
            lambda s: s.batch_norm_sees_target
        ),
        "Not recorded: whether batch norm sees target images in {}.": (
            lambda s: s.batch_norm_sees_target is None
        ),
        "Scored only on the images whose labels it did not train on, so no gap covered: {}.": (
            lambda s: s.scored_on_a_part
        ),
    }
    for text, applies in remarks.items():
        yield from (text.format(rows) for rows, _ in _alike(standings, names, applies))
    if any(standing.score.ended_early for standing in standings):
        yield "Where patience ended trials early, the steps taken are beside the score."


def on_protocol(standings: Sequence[Standing], names: Names) -> Iterator[str]:
    scores = [standing.score for standing in standings if standing.score.task != AVERAGE]
    tasks = grouped((s for s in standings if s.score.task != AVERAGE), lambda s: s.score.task)
    for data, meaning in DATA.items():
        if places := [place for task in tasks if (place := _with_data(task, data, names))]:
            yield f"Data of {', '.join(places)}: {meaning}."
    for task in tasks:
        editions = grouped(task, lambda standing: standing.defaults[0].data_fingerprint)
        if len(editions) > 1:
            rows = "; ".join(", ".join(names.row(s.score) for s in same) for same in editions)
            yield f"On {names.task(task[0].score)}, these had different data: {rows}."
    if len(protocols := {score.protocol for score in scores}) == 1 and protocols != {"default"}:
        yield f"Protocol: {scores[0].protocol}."
    if len(samples := {score.samples for score in scores}) == 1 and samples != {1}:
        yield f"Search: {scores[0].samples} samples per seed."
    yield from _on_tuning(standings, names)
    yield from on_weights(standings, names)
    used = {exposure(score) for score in scores if score.seeds}
    yield from (f"{sign} {meaning}." for sign, meaning in EXPOSURES.items() if sign in used)


def _on_tuning(standings: Sequence[Standing], names: Names) -> Iterator[str]:
    cells = [standing for standing in standings if standing.entries]
    tasks = grouped(cells, lambda standing: standing.score.task)
    places: dict[str, list[str]] = {}
    for task in tasks:
        for labels in dict.fromkeys(seen for s in task for seen in s.defaults[0].tuned_on):
            rows = [names.row(s.score) for s in task if labels in s.defaults[0].tuned_on]
            whose = f" of {', '.join(rows)}" if len(rows) < len(task) else ""
            fact = f"the defaults{whose} were tuned with the labels of {labels}"
            places.setdefault(fact, []).append(names.task(task[0].score))
    for fact, named in places.items():
        yield f"On {'all tasks' if 1 < len(named) == len(tasks) else ', '.join(named)}, {fact}."


def _has_best_threshold(standing: Standing) -> bool:
    own, baseline = standing.hparams.loop, standing.baseline
    if own.unknown_below or not (baseline and baseline.is_source_only):
        return False
    return baseline.hparams.loop.unknown_below > 0


def _alike(
    standings: Sequence[Standing], names: Names, remark: Callable[[Standing], object]
) -> Iterator[tuple[str, object]]:
    """Each remark once, with the rows that it is about, and their tasks if it is not about all."""
    rows = grouped(standings, lambda standing: standing.name)
    for found in dict.fromkeys(filter(None, map(remark, standings))):
        subjects = []
        for row in rows:
            tasks = [standing for standing in row if remark(standing) == found]
            everywhere = all(s in tasks or s.parts or not s.complete for s in row)
            where = "" if everywhere else f" on {' and '.join(names.task(s.score) for s in tasks)}"
            subjects += [names.row(row[0].score) + where] if tasks else []
        yield ", ".join(subjects), found


def _with_data(task: Sequence[Standing], data: str, names: Names) -> str:
    """The task's name if it has such data, with the rows that do if others do not."""
    rows = [names.row(standing.score) for standing in task if standing.score.data == data]
    some = f" (in {', '.join(rows)})" if len(rows) < len(task) else ""
    return names.task(task[0].score) + some if rows else ""
