import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dabench

EXAMPLE = Path(__file__).parents[2] / "examples" / "my_method.py"
NOTEBOOK = f"""
import dabench
methods = ["source_only", {{"min_entropy": {{"entropy_weight": 0.5}}}}]
plugin = {str(EXAMPLE)!r}
board = dabench.run(methods=methods, datasets="quickstart", set={{"steps": 4}}, plugins=plugin)
board.to_parquet("board.parquet")
"""


def test_importing_dabench_loads_nothing_heavy():
    script = "import sys, dabench; print({'torch', 'pandas', 'numpy', 'ray'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.slow
@pytest.mark.ci
def test_three_lines_run_a_grid_with_a_plugin_and_give_its_leaderboard(user):
    subprocess.run(
        [sys.executable, "-c", NOTEBOOK], cwd=user.folder, env=user.environment, check=True
    )
    board = pd.read_parquet(user.folder / "board.parquet")
    assert list(board.variant) == ["", "entropy_weight=0.5"]
    assert list(board["mean"]) == list(dabench.trials(workspace=user.workspace).source_val_score)
    oracle = dabench.leaderboard(selection="oracle", workspace=user.workspace)
    assert set(oracle.selection) == {"oracle"} and (oracle["mean"] >= board["mean"]).all()


def test_bad_input_raises_the_commands_message(tmp_path):
    with pytest.raises(dabench.InputError, match="Did you mean 'dann'"):
        dabench.run(methods="dannn", datasets="quickstart", workspace=tmp_path, data_dir=tmp_path)
