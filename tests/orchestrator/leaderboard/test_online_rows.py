"""A test-time score has its own sign, in every kind of table."""

import pytest

from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.report.export import Contents, export
from dabench.orchestrator.workspace.data_folder import DataFolder

ONLINE = {"setting": "test_time", "backbone": "resnet8", "freeze_bn": True}


@pytest.fixture
def tables(grid):
    grid.row("source_only", [50, 51], backbone="resnet8").row("dann", [90, 91], backbone="resnet8")
    grid.row("tent", [70, 71], test_batch_size=64, **ONLINE)
    return grid.row("t3a", [60, 61], test_batch_size=8, **ONLINE).tables()


def test_test_time_rows_are_ranked_with_the_rest(tables):
    rows = {row.method: row for row in tables.under().itertuples()}
    tent, t3a = rows["tent"], rows["t3a"]
    assert (tent.gain, tent.mark, tent.rank, t3a.rank) == (pytest.approx(20), "", 2, 3)
    assert t3a.budget_differences == ""  # the best row has no test batches


@pytest.mark.parametrize(
    ("suffix", "cell", "note"),
    [
        (".md", "70.5 ± 0.5‡", "‡ Test-time"),
        (".tex", r"0.5}\rlap{$^\ddagger$", r"$^\ddagger$ Test-time"),
        (".html", "70.5‡", "‡ Test-time"),
    ],
)
def test_each_export_has_the_sign_and_explains_it(tables, tmp_path, suffix, cell, note):
    export(tables, path := tmp_path / f"table{suffix}", Contents())
    text = path.read_text()
    assert cell in text and note in text and "Transductive" not in text


def test_a_test_time_trial_adapts_on_scored_images_under_any_protocol(quickstart_data):
    plan = plan_grid(
        load_grid(None, ["dann", "t3a"], ["quickstart"]), DataFolder(quickstart_data), fetch=False
    )
    assert {t.entry.method: t.entry.transductive for t in plan.trials} == {
        "dann": False,
        "t3a": True,
    }
