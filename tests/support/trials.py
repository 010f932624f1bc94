"""Trials planned as `dabench grid run` plans them, to train without Ray."""

from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.items import Variant
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.workspace.data_folder import DataFolder
from support.tiny_towers import keys_for


def plan_trial(data_dir, method, task="quickstart", seed=0, **keys):
    keys = {"steps": 4, "batch_size": 4, "eval_every": 2, "weights": "none"} | keys
    keys |= keys_for(method, data_dir)
    grid = Grid(methods=(Variant(method, keys),), datasets=(task,), seeds=(seed,), baselines=False)
    return plan_grid(grid, DataFolder(data_dir), fetch=True).trials[0].spec
