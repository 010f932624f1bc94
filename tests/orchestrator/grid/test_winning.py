from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from dabench.errors import InputError
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.report.winning import write_winners
from dabench.orchestrator.workspace.data_folder import DataFolder

EXAMPLE = Path(__file__).parents[3] / "examples" / "my_method.py"
SEARCH = f"""
methods:
  - source_only
  - dann: {{label: 'Ours: "best", #1', discriminator_width: 32}}
  - min_entropy: {{datasets: ["quickstart/tilted:upright"]}}
datasets: [{{"quickstart/upright:tilted": {{batch_size: 8}}}}, "quickstart/tilted:upright"]
plugins: [{EXAMPLE}]
seeds: [0, 1, 5]
set: {{lr: 0.5, dann.dropout: 0.1}}
sweep: {{dann.max_lambda: [1, 2]}}
resources: {{cpus: 2}}
keep: [last]
search:
  samples: 4
  by_seed: true
  space: {{lr: {{log_uniform: [1e-5, 1]}}, augment: [none, crop_flip], lr_warm_up: [0, 0.1]}}
"""


def made_up(record):
    """Each trial's scores follow from its id, so every grid that has it sees the same ones."""

    def result(random):
        history = [
            Evaluation(step, True, random.random(), {"accuracy": 100 * random.random()}, {}, 0.0)
            for step in (3, 6)
        ]
        return Result("done", 6, history)

    stored = GridRecord.from_json(record.to_json())
    return Tables(stored, {trial_id: result(Random(trial_id)) for trial_id in record.trials})


def choices(tables, rule=None):
    return {(s.name, s.score.task): (s.score.chosen, s.score.mean) for s in tables.standings(rule)}


@pytest.fixture
def searched(plan):
    return made_up(plan(SEARCH, assignments=["steps=6"]).record)


@pytest.mark.parametrize("rule", [None, "oracle"])
def test_the_file_holds_exactly_the_chosen_trials(searched, tmp_path, quickstart_data, rule):
    file = tmp_path / "elsewhere" / "won.yaml"
    assert write_winners(searched, rule, file) == []
    grid = load_grid(file)
    won = made_up(plan_grid(grid, DataFolder(quickstart_data)).record)
    assert set(won.results) == {t for s in searched.standings(rule) for t in s.score.trial_ids}
    assert choices(won) == choices(searched, rule)
    assert (grid.name, grid.resources.cpus, grid.keep[0]) == ("grid-winners", 2, "last")
    assert grid.set["steps"] == 6

    write_winners(won, None, file)
    again = plan_grid(load_grid(file), DataFolder(quickstart_data)).record
    assert again.trials.keys() == won.results.keys()


def test_a_row_without_a_choice_is_left_out_and_named(searched, tmp_path):
    failed = next(e for e in searched.grid.entries if e.method == "min_entropy")
    tables = Tables(searched.grid, searched.results | {failed.trial_id: Result("failed")})
    warning = "min_entropy on quickstart/tilted:upright is left out: 1 failed."
    file = tmp_path / "won.yaml"
    assert write_winners(tables, None, file) == [warning]
    assert f"# {warning}" in file.read_text()
    assert "min_entropy" not in {variant.method for variant in load_grid(file).methods}


def test_a_users_own_file_is_not_replaced(searched, tmp_path):
    before = (file := tmp_path / "grid.yaml").read_text()
    with pytest.raises(InputError, match="did not write it"):
        write_winners(searched, None, file)
    assert file.read_text() == before


def test_a_grid_of_the_first_release_must_be_run_once_more(searched, tmp_path):
    old = Tables(replace(searched.grid, definition={}), searched.results)
    with pytest.raises(InputError, match="Repeat its `grid run`"):
        write_winners(old, None, tmp_path / "won.yaml")
