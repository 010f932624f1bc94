import pytest

from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.workspace.data_folder import DataFolder

LAYERS = """
methods: [source_only, dann, {dann: {lr: 5}}]
datasets:
  - pacs/rest:sketch: {lr: 3, dann.lr: 4}
  - pacs: {lr: 2}
  - quickstart
set: {lr: 1}
baselines: false
"""


def rates(plan):
    found = {}
    for cell in plan.cells:
        found.setdefault(cell.task.target, []).append(cell.hparams["lr"])
    return found


def test_set_yields_to_a_suite_then_a_task_then_a_variant_then_a_flag(plan):
    found = rates(plan(LAYERS))
    assert (found["tilted"], found["photo"], found["sketch"]) == ([1, 1, 5], [2, 2, 5], [3, 4, 5])
    assert rates(plan(LAYERS, assignments=["lr=6"]))["sketch"] == [6, 6, 6]


def test_narrowing_keeps_a_datasets_keys_however_the_task_is_spelled(plan):
    tasks = ["PACS/photo+cartoon+art-painting:sketch", "pacs/photo:cartoon"]
    assert rates(plan(LAYERS, datasets=tasks)) == {"sketch": [3, 4, 5], "cartoon": [2, 2, 5]}


def test_a_dataset_flag_may_carry_keys_over_the_files(plan):
    found = rates(plan(LAYERS, datasets=["pacs/rest:sketch: {dann.lr: 7}"]))
    assert found == {"sketch": [3, 7, 5]}


def test_a_variants_datasets_limit_its_row_and_are_no_part_of_its_name(plan):
    cells = plan("""
methods: [{dann: {datasets: [quickstart]}}, {dann: {datasets: pacs/rest:photo}}]
datasets: [quickstart, pacs]""").cells
    assert [(cell.task.target, str(cell.row)) for cell in cells] == [
        ("tilted", "dann"),
        ("photo", "dann"),
    ]


def test_1e_minus_3_is_a_number(plan):
    assert plan("set: {lr: 1e-3}").cells[0].hparams["lr"] == 0.001


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_quoted_values_reads_the_same(encoding, tmp_path):
    keys = 'set: {lr: "1e-3", steps: "20", freeze_bn: "False"}'
    text = f"# Café\nmethods: dann\ndatasets: quickstart\nseeds: '2'\n{keys}"
    (file := tmp_path / "grid.YAML").write_text(text, encoding, newline="\r\n")
    planned = plan_grid(load_grid(file), DataFolder(tmp_path))
    found = map(planned.cells[0].hparams.get, ("lr", "steps", "freeze_bn"))
    assert (*found, list(planned.grid.seeds)) == (0.001, 20, False, [0, 1])


@pytest.mark.parametrize(("name", "datasets"), [("quickstart", None), ("adapt", ["office31"])])
def test_a_built_in_grid_plans(name, datasets, tmp_path):
    """tests/test_paper_grids.py plans the others."""
    assert plan_grid(load_grid(name, datasets=datasets), DataFolder(tmp_path)).cells
