"""Each search's spaces and the values that the rule chose, as a paper's appendix has them."""

from collections.abc import Sequence

from dabench.errors import InputError
from dabench.grouping import grouped
from dabench.orchestrator.display.cells import NOTHING
from dabench.orchestrator.display.names import TYPED, Names
from dabench.orchestrator.display.view import TextTable
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.records.recipes import in_words
from dabench.orchestrator.selection import RULES


def search_views(standings: Sequence[Standing], names: Names = TYPED) -> list[TextTable]:
    """One table per suite."""
    searched = [s for s in standings if s.entries and s.is_ranking_metric and s.score.samples > 1]
    if not searched:
        raise InputError("--searches needs a grid with a search, such as `--samples 20` gives.")
    return [_table(suite, names) for suite in grouped(searched, lambda s: s.score.suite)]


def _table(standings: Sequence[Standing], names: Names) -> TextTable:
    first = standings[0].score
    tasks = {s.score.task: names.task(s.score) for s in standings}
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for row in grouped(standings, lambda standing: standing.name):
        for standing in row:
            for key in standing.defaults[0].space or standing.searched_keys:
                labels = names.row(standing.score), key, *_space_and_default(standing, key)
                rows.setdefault(labels, {})[standing.score.task] = _chosen(standing, key)
    samples = in_words(standing.score.samples for standing in standings)
    return TextTable(
        f"{names.suite(first.suite)}: search spaces and chosen values",
        [*map(names.heading, ["method", "key", "space", "default"]), *tasks.values()],
        [[*labels, *(row.get(task, NOTHING) for task in tasks)] for labels, row in rows.items()],
        [
            f"Random search with {samples} samples per seed, of which the first is the default.",
            f"Chosen as {RULES[first.selection].description}.",
            "Where seeds differ, their values are in the order of the seeds.",
        ],
        labels=4,
        key=f"{first.suite} searches",
    )


def _space_and_default(standing: Standing, key: str) -> tuple[str, str]:
    """A grid of an earlier release did not record its spaces, so it shows what was drawn."""
    default = standing.defaults[0]
    drawn = in_words(entry.settings.get(key) for entry in standing.entries if entry.sample)
    return default.space.get(key, f"drawn: {drawn}"), str(default.settings.get(key))


def _chosen(standing: Standing, key: str) -> str:
    settings = {entry.trial_id: entry.settings for entry in standing.entries}
    chosen = sorted(standing.score.chosen.items())
    values = [str(settings[trial_id].get(key)) for _, (trial_id, _) in chosen]
    return ", ".join(values if len(set(values)) > 1 else values[:1]) or NOTHING
