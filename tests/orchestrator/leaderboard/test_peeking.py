import json

import pytest

from dabench.errors import InputError
from dabench.orchestrator.display.peeking import shortfalls


def test_rules_are_ranked_by_their_distance_to_the_oracle(grid, command):
    grid.row("dann", [[50, 80, 70], [60, 70, 72]]).row("adda", [[40, 60, 50], [50, 60, 60]])
    grid.row("target_only", [[10, 99, 10]] * 2).row("dsn", [[10, 99, 10], "diverged"]).save()
    ranked = json.loads(command("rules", "--json"))
    assert [(row["rule"], row["distance"], row["worst"]) for row in ranked] == [
        ("entropy", 0.5, 1),
        ("last", 5, 5),
        ("source_val", 18, 21),
    ]
    assert "| source_val | source labels | 18.0 ± 7.0 | 21.0 | 21.0 | 15.0 |" in command(
        "rules", "--markdown"
    )


def test_a_rule_that_scores_only_some_cells_is_not_ranked_on_those(grid, command):
    grid.row("dann", [[50, 80]], peeked=10).row("adda", [[50, 80]]).save()
    last_row = command("rules", "--markdown").split("\n\n")[1].splitlines()[-1]
    assert last_row.startswith("| target_val | target labels | only 1 of 2 scores | – |")


def test_each_setting_has_its_own_ranking(grid):
    tables = grid.row("source_only", [[80, 50, 50]]).row("dann", [[50, 50, 80]]).tables()
    best = {s.setting: s.rule for s in reversed(shortfalls(tables))}
    assert best == {"dg": "source_val", "da": "last"}


def test_without_target_labels_there_is_no_ranking_and_the_command_says_why(grid, command):
    grid.row("dann", [50], labels=[-1] * 10).save()
    with pytest.raises(InputError, match="target has labels"):
        command("rules")
