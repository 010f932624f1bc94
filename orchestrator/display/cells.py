"""How a number, an interval and a score are written."""

import math
import re
from collections.abc import Mapping

from dabench.orchestrator.display.notes import exposure
from dabench.orchestrator.leaderboard.inference import Interval
from dabench.orchestrator.leaderboard.scores import Score
from dabench.orchestrator.leaderboard.standings import ROUNDING, Standing
from dabench.orchestrator.records.recipes import in_words

NOTHING = "–"
MARKS = {"best": "★", "tied": "≈", "unsure": "?"}
NEGATIVE_TRANSFER = "↓"


def number(value: float, pattern: str = ".1f") -> str:
    """Formats a number. The added `z` turns -0.0 into 0.0."""
    return NOTHING if math.isnan(value) else format(value, re.sub(r"^\+?", r"\g<0>z", pattern))


def signed(value: float) -> str:
    """A gain, or an end of its interval. A small one gets more digits, so it keeps its sign."""
    is_small = ROUNDING < abs(value) < 0.05
    return number(value, f"+.{-math.floor(math.log10(abs(value))) if is_small else 1}f")


def span(interval: Interval) -> str:
    low, high = map(signed, interval)
    return NOTHING if low == NOTHING else f"{low} to {high}"


def signs(standing: Standing) -> str:
    return MARKS.get(standing.mark, "") + NEGATIVE_TRANSFER * standing.negative_transfer


def caveat(score: Score) -> str:
    if 0 < score.seeds < score.seeds_planned:
        return f"{score.seeds}/{score.seeds_planned} seeds: {score.note}"
    return score.note


def steps_taken(score: Score) -> str:
    """Empty unless `patience` ended one of the chosen trials."""
    return f"{in_words(score.steps_taken)} of {score.steps} steps" if score.ended_early else ""


def cell(standing: Standing, footnotes: Mapping[str, str] | None = None) -> str:
    score = standing.score
    if not score.seeds:
        return score.note
    error = f" ± {score.stderr:.1f}" if score.seeds > 1 else ""
    remarks = filter(None, [caveat(score), steps_taken(score)])
    shown = ((footnotes or {}).get(remark, f"({remark})") for remark in remarks)
    figure = f"{score.mean:.1f}{error}{exposure(score)}"
    return " ".join(filter(None, [figure, signs(standing), *shown]))
