"""Ranks the selection rules by how far they fall short of the oracle."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from dabench.grouping import grouped
from dabench.orchestrator.display.cells import NOTHING, number
from dabench.orchestrator.display.notes import SETTINGS
from dabench.orchestrator.display.view import TextTable
from dabench.orchestrator.leaderboard.inference import Paired
from dabench.orchestrator.leaderboard.scores import AVERAGE
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.selection import ORACLE, RULES
from dabench.setting import Setting

READS = {
    "source_val": "source labels",
    "left_out_sources": "source labels",
    "target_images": "target images",
    "frozen_features": "target images",
    "other_rows": "target images",
    "held_out_labels": "target labels",
}

Place = tuple[str, str, str]  # suite, task and the row's name


@dataclass(frozen=True)
class Shortfall:
    """One rule's distance to the oracle, in points of one metric, over the rows of one setting."""

    setting: str
    rule: str
    reads: str
    cells: int  # how many scores the rule has; the distances are empty unless it has them all
    cells_planned: int  # how many scores the oracle has: one per row and task
    distance: float = math.nan
    stderr: float = math.nan
    worst: float = math.nan
    by_method: Mapping[str, float] | None = None
    metric: str = "accuracy"


def shortfalls(tables: Tables) -> list[Shortfall]:
    """Nearest first within each setting. A rule that scores none of its cells is left out."""
    by_rule = {rule: tables.ranked(rule) for rule in tables.rules}
    scored = {rule: _cells(standings) for rule, standings in by_rule.items()}
    ranked = []
    for setting in grouped(
        scored[ORACLE].items(), lambda item: (item[1].score.setting, item[1].score.metric)
    ):
        found = [_shortfall(rule, scored[rule], dict(setting)) for rule in scored if rule != ORACLE]
        found.sort(key=lambda s: math.inf if math.isnan(s.distance) else round(s.distance, 9))
        ranked += [shortfall for shortfall in found if shortfall.cells]
    return ranked


def rule_views(ranked: Sequence[Shortfall]) -> list[TextTable]:
    return [_table(setting) for setting in grouped(ranked, lambda s: (s.setting, s.metric))]


def _cells(standings: Sequence[Standing]) -> dict[Place, Standing]:
    return {
        (s.score.suite, s.score.task, s.name): s
        for s in standings
        if s.complete and s.is_ranking_metric
        if s.score.task != AVERAGE and s.score.setting is not Setting.SUPERVISED
    }


def _shortfall(
    rule: str, scored: Mapping[Place, Standing], oracle: Mapping[Place, Standing]
) -> Shortfall:
    pairs = [(best, scored[cell]) for cell, best in oracle.items() if cell in scored]
    first = next(iter(oracle.values())).score
    known = str(first.setting), rule, READS[RULES[rule].reads], len(pairs), len(oracle)
    if len(pairs) < len(oracle):
        return Shortfall(*known, metric=first.metric)
    gaps = [ours.oracle_gap.mean for _, ours in pairs]
    seeds = set.intersection(*(set(ours.score.by_seed) for _, ours in pairs))
    spread = Paired.of(
        [fmean(a.score.by_seed[seed] - b.score.by_seed[seed] for a, b in pairs) for seed in seeds]
    )
    by_method = {
        row[0].name: fmean(standing.oracle_gap.mean for standing in row)
        for row in grouped((ours for _, ours in pairs), lambda standing: standing.name)
    }
    return Shortfall(*known, fmean(gaps), spread.stderr, max(gaps), by_method, first.metric)


def _table(ranked: Sequence[Shortfall]) -> TextTable:
    first = ranked[0]
    methods = list(first.by_method or {})
    methods = methods if len(methods) > 1 else []
    rows = []
    for shortfall in ranked:
        labels = [shortfall.rule, shortfall.reads]
        if shortfall.by_method is None:
            partial = f"only {shortfall.cells} of {shortfall.cells_planned} scores"
            rows.append([*labels, partial, *[NOTHING] * (1 + len(methods))])
            continue
        error = "" if math.isnan(shortfall.stderr) else f" ± {shortfall.stderr:.1f}"
        rest = shortfall.worst, *(shortfall.by_method[method] for method in methods)
        rows.append([*labels, number(shortfall.distance) + error, *map(number, rest)])
    return TextTable(
        f"Points of {first.metric} short of the oracle, setting {first.setting}",
        ["rule", "reads", "mean", "worst", *methods],
        rows,
        [
            f"Mean and worst of {first.cells_planned} scores, each one method on one task; "
            "± is the standard error over seeds.",
            "The oracle takes the best step and sample by the scored labels: an upper bound.",
            f"Setting {first.setting}: {SETTINGS[Setting(first.setting)]}.",
        ],
        labels=2,
        key=f"rules {first.setting} {first.metric}".removesuffix(" accuracy"),
    )
