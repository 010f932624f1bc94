"""A table's first line: who leads, whether adapting beat the baseline, and how sure that is."""

import math
from collections.abc import Iterator, Sequence

from dabench.grouping import grouped
from dabench.orchestrator.display.board import Board
from dabench.orchestrator.display.cells import number, signed
from dabench.orchestrator.leaderboard.ranking import Contest, contests
from dabench.orchestrator.leaderboard.scores import AVERAGE
from dabench.orchestrator.leaderboard.standings import ROUNDING, Standing
from dabench.orchestrator.selection import RULES
from dabench.setting import Setting

MOST_NAMED = 3  # rows in one sentence; the rest are counted


def summarize(board: Board) -> list[str]:
    """About the average over tasks, if that compares any rows. Otherwise about each task."""
    averages = contests(board.column(AVERAGE))
    tasks = [AVERAGE] if any(len(contest) > 1 for contest in averages) else board.tasks
    return [line for task in tasks for line in _on_task(board, task)]


def _on_task(board: Board, task: str) -> Iterator[str]:
    first, column = board.first, board.column(task)
    place = f"On average over {first.suite}" if task == AVERAGE else f"On {first.suite}/{task}"
    place += f", in {board.measure}" if first.metric != "accuracy" else ""
    place += ", as an upper bound" if RULES[first.selection].reads == "scored_labels" else ""
    found = sorted(contests(column), key=lambda rivals: rivals[0].score.setting.sees_target_labels)
    for rivals in found:
        # A baseline may be outside the contest, as source-only is for rows with target labels.
        contest = Contest([*dict.fromkeys([*rivals, *(s.baseline for s in rivals if s.baseline)])])
        lead = f"{place}{_scope(rivals[0], found)}, {_lead(board, rivals)}."
        yield " ".join(filter(None, [lead, _gain(rivals, contest)]))
    if found and (unranked := list(_unranked(board, task))):
        yield f"{place}, not ranked because scores are missing: {_some(unranked)}."


def _scope(best: Standing, found: Sequence[Sequence[Standing]]) -> str:
    """What tells this contest from the others on its task."""
    labels = ["a few target labels"] if best.score.setting.sees_target_labels else []
    for key in "protocol", "data":
        if len({getattr(rivals[0].score, key) for rivals in found}) > 1:
            labels.append(f"{key} {getattr(best.score, key)}")
    return f", with {' and '.join(labels)}" if labels else ""


def _lead(board: Board, rivals: Sequence[Standing]) -> str:
    best, *rest = rivals
    score, seeds = number(best.score.mean), Contest(rivals).seeds
    name = best.name + (f" on {board.network(best)}" if "backbone" in board.labels else "")
    if not rest:
        return f"{name} scores {score}"
    equal, as_good, unsure = (
        [rival.name for rival in rest if rival.mark == mark] for mark in ("best", "tied", "unsure")
    )
    lead = _size(best.merit - rest[0].merit)
    clauses = [
        f"{_some([name, *equal])} tie at {score}"
        if equal
        else f"{name} leads with {score}, {lead} ahead of {rest[0].name}"
    ]
    if not best.mark or len(equal) == len(rest):
        return clauses[0]
    if as_good:
        clauses.append(f"{_some(as_good)} {'are' if as_good[1:] else 'is'} as good, within a point")
    if seeds < 2:
        clauses.append("one seed cannot tell a lead from chance")
    elif unsure:
        clauses.append(f"{seeds} seeds are too few to rule out {_some(unsure)}")
    elif not as_good:
        clauses.append(f"{seeds} seeds show that the rest are worse")
    return "; ".join(clauses)


def _gain(rivals: Sequence[Standing], contest: Contest) -> str:
    """About the best row that surely beats its baseline, or else the one with the largest gain."""
    pairs = [(row, row.baseline) for row in rivals if row.baseline and row.gain.count]
    adapting = [(r, b) for r, b in pairs if b.is_source_only and r.score.setting is not Setting.DG]
    if not (pairs := adapting or pairs):
        lacking = any(row.lacks_baseline for row in rivals)
        return "There is no comparable baseline, so no gain is known." if lacking else ""
    sure = [pair for pair in pairs if contest.gap(*pair)[0] > ROUNDING]
    row, baseline = sure[0] if sure else max(pairs, key=lambda pair: pair[0].gain.mean)
    (least, most), gain = contest.gap(row, baseline), row.gain.mean
    subject, denial = ("Adapting", "Adapting did not") if adapting else ("A method", "No method")
    if row.score.setting.sees_target_labels and not baseline.score.setting.sees_target_labels:
        subject = "Training with those labels"  # they alone may account for the gain
        denial = f"{subject} did not"
    if sure:
        outcome = f"{subject} beat the baseline"
    elif gain > ROUNDING:
        outcome = f"{subject} may have beaten the baseline"
    else:
        outcome = f"{denial} beat the baseline"
    interval = f"{signed(least)} to {signed(most)} at 95%, on these images"
    interval = "one seed" if math.isnan(least) else interval
    unlike = ", but the two are not trained alike" if row.baseline_differences else ""
    gap = f"{_size(gain)} {'worse' if gain < -ROUNDING else 'better'} than {baseline.name}"
    return f"{outcome}: {row.name} is {gap} ({interval}){unlike}."


def _size(gap: float) -> str:
    return signed(gap)[1:]


def _unranked(board: Board, task: str) -> Iterator[str]:
    if task == AVERAGE:
        rows = grouped(board.standings, lambda standing: standing.name)
        yield from (row[0].name for row in rows if not any(standing.parts for standing in row))
    for standing in board.column(task):
        score = standing.score
        if not standing.complete:
            partial = f" ({score.mean:.1f} from {score.seeds} of {score.seeds_planned} seeds)"
            yield standing.name + (partial if score.seeds else "")


def _some(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    *start, last = [*names[:MOST_NAMED], f"{more} more"] if more > 0 else names
    return f"{', '.join(start)} and {last}" if start else last
