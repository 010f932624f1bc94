"""The statistics behind each score, a table a task."""

from collections.abc import Collection, Sequence

from dabench.orchestrator.leaderboard.inference import MOST_SEEDS, POWER, Interval
from dabench.orchestrator.leaderboard.predictions import Predictions
from dabench.orchestrator.leaderboard.scores import AVERAGE, grouped
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.leaderboard.view import NOTHING, Board, View, boards, cell, number

MEANINGS = {
    "to oracle": "To oracle: what choosing by the scored labels would add.",
    "gain": "Gain: over source-only with the same backbone and recipe, paired by seed.",
    "95% over images": "The interval over images holds the trained models fixed.",
    "gap covered": "Gap covered: of the way from source-only to train-on-target.",
    "mean rank": "Mean rank: over tasks, among the rows of its setting and backbone.",
    "device seconds": "Device seconds: of one GPU or one core, in the training steps of one seed.",
}


def detail_views(standings: Sequence[Standing], predictions: Predictions) -> list[View]:
    views = [_details(b, task, predictions) for b in boards(standings) for task in b.tasks]
    views[-1].notes.extend(meanings({heading for view in views for heading in view.header}))
    return views


def class_views(standings: Sequence[Standing], predictions: Predictions) -> list[View]:
    """Classes by methods, as there are often more classes than fit across a screen."""
    cells = [s for s in standings if s.score.metric == "accuracy" and s.score.task != AVERAGE]
    views = []
    for task in grouped(cells, lambda s: (s.score.suite, s.score.task)):
        first, columns = task[0].score, [predictions.class_accuracies(s) for s in task]
        rows = [
            [name, *(number(column[name]) if name in column else NOTHING for column in columns)]
            for name in dict.fromkeys(name for column in columns for name in column)
        ]
        title = f"{first.suite}/{first.task}: accuracy (%) by class, under {first.selection}"
        header = ["class", *(standing.name for standing in task)]
        views.append(View(title, header, [*rows, ["all", *map(cell, task)]], [], labels=1))
    return views


def verdicts(standings: Sequence[Standing]) -> list[str]:
    """For each group of rivals on one task, what it would take to tell the top two apart."""
    sentences = []
    for best in standings:
        if second := best.runner_up:
            lead = f"{best.name} leads {second.name} by {best.over(second.score).mean:.1f}"
            if second.mark != "tied":
                sentences.append(f"{lead}, which these seeds separate.")
            elif seeds := best.seeds_to_separate:
                sentences.append(
                    f"{lead}; if that gap is real, about {seeds} seeds would separate them "
                    f"({POWER:.0%} power)."
                )
            elif best.over(second.score).count > 1:
                sentences.append(f"{lead}, which {MOST_SEEDS:,} seeds would not separate.")
    return sentences


def tabulate(
    standings: Sequence[Standing], predictions: Predictions
) -> tuple[list[dict[str, str]], list[str]]:
    """Each row's statistics by heading, and the headings under which some row has one."""
    figures = [_statistics(standing, predictions) for standing in standings]
    return figures, [name for name in figures[0] if any(row[name] != NOTHING for row in figures)]


def meanings(headings: Collection[str]) -> list[str]:
    return [meaning for heading, meaning in MEANINGS.items() if heading in headings]


def _statistics(standing: Standing, predictions: Predictions) -> dict[str, str]:
    score, worst, task = standing.score, standing.worst_seed, standing.worst_task
    return {
        "gain": number(standing.gain.mean, "+.1f"),
        "95% over seeds": _span(standing.gain.interval()),
        "95% over images": _span(predictions.gain_interval(standing)),
        "gap covered": number(standing.gap_covered / 100, ".0%"),
        "seeds": " ".join(map(number, score.by_seed.values())) or NOTHING,
        "worst seed": NOTHING if worst is None else f"{score.by_seed[worst]:.1f} (seed {worst})",
        "worst task": f"{task.mean:.1f} ({task.task})" if task else NOTHING,
        "to oracle": number(standing.oracle_gap.mean),
        "mean rank": number(standing.rank, ".2f") if standing.parts else NOTHING,
        "device seconds": number(standing.device_seconds, ",.0f"),
    }


def _span(interval: Interval) -> str:
    low, high = (number(end, "+.1f") for end in interval)
    return NOTHING if low == NOTHING else f"{low} to {high}"


def _details(board: Board, task: str, predictions: Predictions) -> View:
    standings = board.column(task)
    figures, headings = tabulate(standings, predictions)
    rows = [
        [standing.name, cell(standing), *(row[heading] for heading in headings)]
        for standing, row in zip(standings, figures, strict=True)
    ]
    title = f"{board.first.suite}/{task}: {board.measure}, under {board.first.selection}"
    return View(title, ["method", "score", *headings], rows, verdicts(standings), labels=1)
