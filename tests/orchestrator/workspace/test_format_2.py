"""What a user stored with e4511b9 opens in this release.

`format-2.tar.gz` is never made anew. It holds drawn shapes, their prepared data, the workspace of
`adapt` on a tiny random backbone, a filled-in label sheet, and what that release made of them.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import dabench
from dabench.datasets.files.archives import unpack
from dabench.orchestrator.selection import NOT_STORED
from support.in_process import command


@pytest.fixture
def stored(tmp_path, monkeypatch):
    unpack(Path(__file__).with_name("format-2.tar.gz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DABENCH_WORKSPACE", "runs")
    monkeypatch.setenv("DABENCH_DATA", "data")


def test_every_rule_gives_the_scores_that_it_gave(stored):
    board = pd.read_parquet("runs/grids/adapt/leaderboard.parquet").dropna(subset="mean")
    assert board.selection.nunique() > 8
    for rule, then in board.groupby("selection"):
        now = dabench.leaderboard(selection=rule).dropna(subset="mean")
        assert [*now["mean"]] == [*then["mean"]] and [*now.trial_ids] == [*then.trial_ids]


def test_its_frozen_model_gives_the_answers_that_it_gave(stored):
    then = pd.read_csv("predicted.csv")
    now = dabench.predict(dabench.load_model(dabench.winners().trial_id[1]), "images/dim")
    assert [*now.label] == [*then.label]
    assert [*now.confidence] == pytest.approx([*then.confidence], abs=1e-3)


def test_its_label_sheet_scores_as_it_did(stored):
    then = pd.DataFrame(json.loads(Path("checked.json").read_text())).drop(columns="recommended")
    now = dabench.check(labels="check.csv")[then.columns]
    pd.testing.assert_frame_equal(now, then, check_dtype=False)


def test_the_verdict_and_the_new_rule_say_what_its_trials_lack(stored):
    [verdict] = dabench.verdict().itertuples()
    assert (verdict.model, verdict.reliable) == ("source_only", False)
    assert "ran before dabench stored" in verdict.doubt
    assert set(dabench.leaderboard(selection="agreement").note) == {NOT_STORED}
    command("leaderboard", "export", "-o", "report.html")
    assert verdict.doubt in Path("report.html").read_text()
