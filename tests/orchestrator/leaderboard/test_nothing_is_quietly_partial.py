"""Invariant 5, as a leaderboard shows it."""

import json

import pytest

from dabench.orchestrator.display.view import lay_out
from dabench.orchestrator.leaderboard.tables import Tables
from support.made_up import MadeUpGrid

BACK = "digits/usps:mnist"
UNFINISHED = ["failed", "diverged", "stopped", "pending"]


def cells(tables):
    (view,) = lay_out(tables)
    return [dict(zip(view.header, row, strict=True)) for row in view.rows]


def combined(*grids):
    return Tables.load(grids[0].workspace, *(grid.save().name for grid in grids))


@pytest.fixture
def pair(tmp_path):
    return MadeUpGrid(tmp_path, "one"), MadeUpGrid(tmp_path, "two")


@pytest.mark.parametrize("state", UNFINISHED)
def test_an_unfinished_trial_shows_and_its_row_has_no_average(grid, state):
    grid.row("dann", [70, state, 72]).row("dann", [state] * 3, BACK)
    grid.row("adda", [60, 61, 62]).row("adda", [50, 51, 52], BACK)
    dann, adda = cells(grid.tables())
    assert dann["mnist:usps"] == f"71.0 ± 1.0 (2/3 seeds: 1 {state})"
    assert (dann["usps:mnist"], dann["average"]) == (f"3 {state}", "–")
    assert adda["average"] == "56.0 ± 0.6"


@pytest.mark.parametrize("suffix", [".csv", ".md", ".tex", ".html"])
def test_every_export_says_that_a_trial_diverged(grid, command, tmp_path, suffix):
    grid.row("dann", [70, "diverged"]).save()
    for flags in [], ["--wide"]:
        command("export", "-o", tmp_path / f"out{suffix}", *flags)
        assert "1 diverged" in (tmp_path / f"out{suffix}").read_text()


def test_surviving_seeds_win_no_mark_and_neither_have_nor_give_a_gain(grid):
    grid.row("source_only", [50, 51, 52]).row("dann", [99, "diverged", 98])
    grid.row("adda", [70, 71, 73]).row("sa", [60, 61, 62])
    grid.row("source_only", [50, "failed", 52], BACK).row("adda", [70, 71, 73], BACK)
    table = grid.tables().under().set_index(["task", "method"])
    assert table.mark["mnist:usps"].to_dict() == {
        "source_only": "", "dann": "", "adda": "best", "sa": "",
    }  # fmt: skip
    assert set(table.gain.dropna().index) == {("mnist:usps", "adda"), ("mnist:usps", "sa")}


@pytest.mark.parametrize(
    "other",
    [
        {"steps": 200},
        {"backbone": "resnet8"},
        {"protocol": "adda"},
        {"weights": "abc"},
        {"batch_size": 8},
    ],
)
def test_tasks_with_different_budgets_share_no_row_and_the_table_says_why(grid, other):
    grid.row("dann", [70, 71]).row("dann", [60, 61], BACK, **other)
    ((key, value),) = other.items()
    there, back = cells(grid.tables())
    assert (there["usps:mnist"], back["mnist:usps"], back[key]) == ("–", "–", str(value))
    assert "average" not in set(grid.tables().under().task)


def test_one_seed_has_no_error_bar_and_an_unlabelled_target_no_score(grid):
    grid.row("dann", [70]).row("dann", [70], BACK, labels=[-1] * 10)
    (dann,) = cells(grid.tables())
    assert (dann["mnist:usps"], dann["usps:mnist"]) == ("70.0", "unknown: no target labels")
    assert grid.tables().under().stderr.isna().all()


@pytest.mark.parametrize("data, words", [("modified", "publisher's"), ("stand_in", "stand-in")])
def test_data_that_is_not_the_publishers_is_marked_and_so_is_its_average(grid, data, words):
    tables = grid.row("dann", [70]).row("dann", [60], BACK, data=data).tables()
    assert list(tables.under().data) == ["official", data, data]
    assert any(words in note and "usps:mnist" in note for note in lay_out(tables)[0].notes)


def test_the_oracle_is_labelled_as_an_upper_bound(grid):
    assert "upper bound" in lay_out(grid.row("dann", [70]).tables(), "oracle")[0].notes[0]


def test_combined_grids_pool_the_seeds_of_one_experiment_and_count_each_once(pair):
    one, two = pair
    table = combined(one.row("dann", {0: 70, 1: 72}), two.row("dann", {1: 72, 2: 77})).under()
    assert (list(table.variant), list(table.seeds), list(table["mean"])) == ([""], [3], [73])


def test_combined_grids_join_the_tasks_of_one_experiment(pair):
    one, two = pair
    (dann,) = cells(combined(one.row("dann", [70, 72]), two.row("dann", [60, 62], BACK)))
    assert dann["average"] == "66.0 ± 1.0"


@pytest.mark.parametrize(
    "other",
    [{"steps": 200}, {"backbone": "resnet8"}, {"data": "modified"}, {"lr": 0.1}, {"version": 2}],
    ids=lambda other: next(iter(other)),
)
@pytest.mark.parametrize("seeds", [(0, 1), (2, 3)])
def test_combined_grids_keep_different_experiments_apart(pair, other, seeds):
    one, two = pair
    one.row("dann", [70, 70])
    two.row("dann", dict.fromkeys(seeds, 50), **other)
    table = combined(one, two).under()
    assert dict(zip(table.variant, table["mean"], strict=True)) == {"grid=one": 70, "grid=two": 50}


def test_combined_grids_keep_a_search_apart_from_its_default(pair):
    one, two = pair
    two.row("dann", [70, 70]).row("dann", [80, 80], sample=1, lr=0.1)
    assert [row["samples"] for row in cells(combined(one.row("dann", [70, 70]), two))] == ["1", "2"]


@pytest.mark.parametrize("other", [{"batch_size": 8}, {"weights": "abc"}, {"outcomes": [60]}])
def test_combined_grids_average_no_tasks_of_unlike_recipes_or_seeds(pair, other):
    one, two = pair
    two.row("dann", task=BACK, **{"outcomes": [60, 62]} | other)
    table = combined(one.row("dann", [70, 72]), two).under()
    assert list(table.task) == ["mnist:usps", "usps:mnist"]


def test_a_row_without_every_task_of_the_combined_grids_has_no_average(pair):
    one, two = pair
    one.row("dann", [70]).row("dann", [60], BACK)
    two.row("adda", [70]).row("adda", [60], BACK).row("adda", [10], "digits/svhn:mnist")
    assert [row["average"] for row in cells(combined(one, two))] == ["–", "46.7"]


def test_rows_on_different_data_are_named_and_never_compared(pair):
    one, two = pair
    one.row("source_only", [50, 51]).row("dann", [70, 71])
    tables = combined(one, two.row("adda", [80, 81], data="modified"))
    assert list(tables.under().mark) == ["", "best", ""]
    assert list(tables.under().baseline) == ["", "source_only", ""]
    assert "different data: source_only, dann; adda" in " ".join(lay_out(tables)[0].notes)


def test_a_gain_across_grids_uses_the_seeds_that_both_rows_have(pair):
    one, two = pair
    tables = combined(one.row("source_only", [50, 52, 90]), two.row("dann", [60, 64]))
    assert json.loads(tables.under().to_json(orient="records"))[1]["gain"] == pytest.approx(11)


def test_a_long_remark_moves_to_a_footnote_and_is_not_lost(grid):
    (view,) = lay_out(grid.row("source_only", [[50, 60]]).tables(), "entropy")
    assert view.rows[0][-1] == "60.0 ᵃ"
    assert "ᵃ chosen with target images." in view.notes
