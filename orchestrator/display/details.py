"""The statistics behind each score, one table per task."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from dabench.grouping import grouped
from dabench.orchestrator.display.board import Board, boards
from dabench.orchestrator.display.cells import NOTHING, cell, number, signed, span
from dabench.orchestrator.display.names import TYPED, Names
from dabench.orchestrator.display.notes import on_fairness
from dabench.orchestrator.display.view import TextTable, by_task
from dabench.orchestrator.leaderboard.margins import MOST_SEEDS, POWER
from dabench.orchestrator.leaderboard.predictions import Predictions
from dabench.orchestrator.leaderboard.scores import AVERAGE
from dabench.orchestrator.leaderboard.standings import Standing

MEANINGS = {
    "to oracle": "To oracle: what choosing by the scored labels would add.",
    "gain": "Gain: over its baseline, paired by seed.",
    "95% over seeds": "Each interval reads one row and its baseline alone, with no correction.",
    "95% over images": "The interval over images holds the trained models fixed.",
    "gap covered": "Gap covered: the share of the way from source-only to train-on-target.",
    "mean rank": "Mean rank: over tasks, among the rows that read as many target labels.",
    "device seconds": "Device seconds: the training time of one seed on one GPU or one core.",
}


def detail_views(
    standings: Sequence[Standing], predictions: Predictions, names: Names = TYPED
) -> list[TextTable]:
    views = [_details(b, task, predictions) for b in boards(standings, names) for task in b.tasks]
    views[-1].notes.extend(meanings({text.lower() for view in views for text in view.header}))
    return views


def gain_views(standings: Sequence[Standing], names: Names = TYPED) -> list[TextTable]:
    """Each row's test against the one baseline that the user named."""

    def tested(standing: Standing) -> str:
        gain = standing.gain
        if gain.count < 2:
            return signed(gain.mean)
        p = "p < 0.001" if gain.p_value < 0.001 else f"p = {gain.p_value:.2g}"
        return f"{signed(gain.mean)} ({span(gain.interval())}, {p})"

    return [
        replace(
            by_task(board, tested),
            title=f"{names.suite(board.first.suite)}: gain in {board.measure} "
            f"over {names.row(baseline.score)}",
            notes=[
                "Paired t-tests over seeds, with 95% intervals and no correction.",
                *on_fairness(board.standings, names),
            ],
            key=f"{board.key} gains",
        )
        for board in boards(standings, names)
        if (baseline := next((s.baseline for s in board.standings if s.baseline), None))
    ]


def class_views(
    standings: Sequence[Standing], predictions: Predictions, names: Names = TYPED
) -> list[TextTable]:
    """One row per class, because there are often more classes than fit across a screen."""
    cells = [s for s in standings if s.is_ranking_metric and s.score.task != AVERAGE]
    views = []
    for task in grouped(cells, lambda s: (s.score.suite, s.score.task)):
        first, columns = task[0].score, [predictions.class_accuracies(s) for s in task]
        rows = [
            [name, *(number(column[name]) if name in column else NOTHING for column in columns)]
            for name in dict.fromkeys(name for column in columns for name in column)
        ]
        metrics = dict.fromkeys(standing.score.metric for standing in task)
        totals = ["all" if metric == "accuracy" else names.metric(metric) for metric in metrics]
        views.append(
            TextTable(
                f"{names.place(first)}: accuracy (%) by class, under {first.selection}",
                [names.heading("class"), *(names.row(standing.score) for standing in task)],
                [*rows, [" or ".join(totals), *map(cell, task)]],
                list(on_fairness(task, names)),
                labels=1,
                key=f"{first.suite} {first.task} classes",
            )
        )
    return views


def seeds_needed(standings: Sequence[Standing], names: Names = TYPED) -> list[str]:
    """What it would take to tell the top two rows of a task apart."""
    sentences = []
    for best in standings:
        second = best.runner_up
        if second and second.mark == "unsure" and best.over(second.score).count > 1:
            pair = f"{names.row(best.score)} from {names.row(second.score)}"
            sentences.append(
                f"If their gap is real, about {best.seeds_to_separate} seeds would tell {pair} "
                f"({POWER:.0%} power)."
                if best.seeds_to_separate
                else f"Even {MOST_SEEDS:,} seeds would not tell {pair}."
            )
    return sentences


def tabulate(
    standings: Sequence[Standing], predictions: Predictions, names: Names = TYPED
) -> tuple[list[dict[str, str]], list[str]]:
    """Each row's statistics by heading, and the headings under which some row has one."""
    figures = [_statistics(standing, predictions, names) for standing in standings]
    return figures, [name for name in figures[0] if any(row[name] != NOTHING for row in figures)]


def meanings(headings: Collection[str]) -> list[str]:
    return [meaning for heading, meaning in MEANINGS.items() if heading in headings]


def _statistics(standing: Standing, predictions: Predictions, names: Names) -> dict[str, str]:
    score, worst, task = standing.score, standing.worst_seed, standing.worst_task
    return {
        "gain": signed(standing.gain.mean),
        "95% over seeds": span(standing.gain.interval()),
        "95% over images": span(predictions.gain_interval(standing)),
        "gap covered": number(standing.gap_covered / 100, ".0%"),
        "seeds": " ".join(map(number, score.by_seed.values())) or NOTHING,
        "worst seed": NOTHING if worst is None else f"{score.by_seed[worst]:.1f} (seed {worst})",
        "worst task": f"{task.mean:.1f} ({names.task(task)})" if task else NOTHING,
        "to oracle": number(standing.oracle_gap.mean),
        "mean rank": number(standing.rank, ".2f") if standing.parts else NOTHING,
        "device seconds": number(standing.device_seconds, ",.0f"),
    }


def _details(board: Board, task: str, predictions: Predictions) -> TextTable:
    standings, names = board.column(task), board.names
    figures, headings = tabulate(standings, predictions, names)
    rows = [
        [names.row(standing.score), cell(standing), *(row[heading] for heading in headings)]
        for standing, row in zip(standings, figures, strict=True)
    ]
    return TextTable(
        f"{names.place(standings[0].score)}: {board.measure}, under {board.first.selection}",
        list(map(names.heading, ["method", "score", *headings])),
        rows,
        [*seeds_needed(standings, names), *on_fairness(standings, names)],
        labels=1,
        key=f"{board.key} {task}",
    )
