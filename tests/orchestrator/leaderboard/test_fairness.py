"""A gain compares equals, or every table that shows it says what differs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dabench.orchestrator.display.view import lay_out
from dabench.orchestrator.report.export import Contents

BACK = "digits/usps:mnist"


def rows(grid):
    return {row.method: row for row in grid.tables().under().itertuples()}


def notes(grid):
    return " ".join(lay_out(grid.tables())[0].notes)


@pytest.mark.parametrize(
    "key, ours, theirs",
    [("optimizer", "sgd", "adam"), ("lr", 0.1, 0.001), ("lr_schedule", "inverse", "constant"),
     ("bottleneck", 256, 0), ("frozen_stages", 2, 0)],
)  # fmt: skip
def test_the_matched_baseline_is_taken_and_else_the_difference_is_named(grid, key, ours, theirs):
    grid.row("source_only", [50], **{key: theirs}).row("dann", [70], ramp=1, **{key: ours})
    dann = rows(grid)["dann"]
    assert (dann.gain, dann.baseline_differences) == (20, f"{key} {ours} against {theirs}")
    dann = rows(grid.row("source_only", [60], variant="matched", **{key: ours}))["dann"]
    assert (dann.gain, dann.baseline, dann.baseline_differences) == (
        10,
        "source_only (matched)",
        "",
    )
    assert "Unmatched" not in notes(grid)


def test_a_larger_search_or_another_space_is_named(grid):
    grid.row("source_only", [50]).row("dann", [60]).row("dann", [70], sample=1, lr=0.1)
    assert rows(grid)["dann"].baseline_differences == "search samples 2 against 1"
    grid.row("source_only", [55], sample=1, lr=0.01)
    assert rows(grid)["dann"].baseline_differences == "lr 0.001 to 0.1 against 0.001 to 0.01"


def test_every_table_and_export_names_an_unmatched_baseline(grid, command, tmp_path):
    grid.row("source_only", [70, 71]).row("dann", [50, 51], lr=0.1).save()
    views = Contents(details=True, classes=True, published=True).views(grid.tables())
    assert ["lr 0.1 against 0.001" in " ".join(view.notes) for view in views] == [True] * 4
    for suffix in ".csv", ".md", ".tex", ".html":
        command("export", "-o", tmp_path / f"out{suffix}")
        assert "lr 0.1 against 0.001" in (tmp_path / f"out{suffix}").read_text()


def test_a_difference_on_one_task_is_named_with_that_task_and_for_the_average(grid):
    grid.row("source_only", [50]).row("source_only", [50], BACK)
    grid.row("dann", [60]).row("dann", [60], BACK, lr=0.1)
    assert "dann on usps:mnist and average, beside source_only: lr 0.1" in notes(grid)


def test_a_rival_with_another_budget_is_named(grid):
    grid.row("dann", [80, 81], steps=200).row("adda", [70, 71]).row("dsn", [60, 61], steps=200)
    found = {name: row.budget_differences for name, row in rows(grid).items()}
    assert found == {"dann": "", "adda": "steps 100 against 200", "dsn": ""}
    assert "adda, beside the best row dann: steps 100 against 200" in notes(grid)


def test_a_source_free_row_has_a_gain_and_is_ranked_with_the_rest(grid):
    grid.row("source_only", [50, 51]).row("dann", [90, 91])
    for method, score in ("shot", 70), ("nrc", 60):
        grid.row(method, [score, score + 1], setting="source_free")
    shot = rows(grid)["shot"]
    assert (shot.gain, shot.mark, shot.rank) == (pytest.approx(20), "", 2)
    assert "Setting source_free: a source model" in notes(grid)


@pytest.mark.parametrize("baseline", ["lenet", "resnet8"])
def test_batch_norm_is_named_as_the_trials_recorded_it_with_or_without_a_baseline(grid, baseline):
    grid.row("source_only", [50], backbone=baseline, moved=None).row("mcd", [60], moved=True)
    table = grid.row("adda", [60], moved=False).row("dann", [60], moved=None).tables().under()
    assert list(table.batch_norm_sees_target) == [False, True, False, pd.NA]
    assert "Batch norm sees target images in mcd, which" in notes(grid)
    assert "Not recorded: whether batch norm sees target images in dann." in notes(grid)
    lacking = "No comparable baseline, so no gain: mcd, adda, dann."
    assert (lacking in notes(grid)) == (baseline == "resnet8")


def test_a_table_says_which_target_labels_tuned_the_defaults(grid):
    grid.row("source_only", [50]).row("dann", [60]).row("dann", [60], BACK)
    seen = {"source_only": ["A"], "dann": ["A", "B"]}
    grid.entries[:2] = [replace(entry, tuned_on=seen[entry.method]) for entry in grid.entries[:2]]
    assert [note for note in lay_out(grid.tables())[0].notes if "tuned" in note] == [
        "On mnist:usps, the defaults were tuned with the labels of A.",
        "On mnist:usps, the defaults of dann were tuned with the labels of B.",
    ]
    assert list(grid.tables().under().tuned_on[:3]) == ["A", "A; B", ""]


def test_a_table_names_the_rows_that_the_plan_added(grid):
    grid.row("source_only", [50], variant="steps=100").row("dsn", [60])
    grid.entries[0] = replace(grid.entries[0], added=True)
    assert "Added as a matched baseline: source_only (steps=100)." in notes(grid)


def test_a_trial_that_patience_ended_shows_the_steps_taken(grid, command):
    grid.row("source_only", [50, 50], patience=2, taken=[40, 60])
    grid.row("dann", [60, 60], patience=2).save()
    ended, dann = rows(grid).values()
    assert (ended.steps, ended.steps_taken_min, ended.steps_taken_max) == (100, 40, 60)
    assert dann.baseline_differences == "other numbers of steps taken"
    assert [row[-1] for row in lay_out(grid.tables())[0].rows] == [
        "50.0 ± 0.0 (40 to 60 of 100 steps)",
        "60.0 ± 0.0 ★",
    ]


@pytest.mark.parametrize("method", ["dann", "dac_p"])  # a dg row does not record the protocol
def test_gap_covered_is_empty_where_the_ceiling_is_scored_on_other_images(grid, method):
    for name, score in {"source_only": 50, method: 60, "target_only": 90}.items():
        grid.row(name, [score], scored="adapted")
    found = rows(grid)
    assert np.isnan(found[method].gap_covered) and found[method].gain == 10
    assert found["target_only"].baseline_differences == "other scored images"
    assert "no gap covered" in notes(grid)
