"""A plugin may have a key whose name dabench gave to a common key later."""

from dataclasses import fields

import pytest
import torch

from dabench.methods import Settings
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.records.hparams import LoopSettings
from dabench.orchestrator.trial.loop import train
from dabench.orchestrator.workspace.data_folder import DataFolder

OWN = {
    **{"frozen": True, "winograd": True, "lr_warm_up": 10, "max_gradient_norm": 1e-9},
    **{"centre_crop": 0.5, "unknown_below": 0.99, "weight_average": "sma"},
    **{"sma_start": 3, "swad_intervals": "many", "swad_tolerance": 0, "backbone_dropout": False},
}
PLUGIN = """
from dataclasses import dataclass
from dabench.methods import Method, Settings

@dataclass(frozen=True)
class Own(Settings):
    unused: int = 0
{keys}

class Mine(Method):
    name = "mine"
    settings: Own

    def losses(self, batch):
        return self.source_losses(batch)
"""


@pytest.fixture
def trained(tmp_path, quickstart_data):
    def run(keys):
        lines = (f"    {key}: {type(value).__name__} = {value!r}" for key, value in keys.items())
        (file := tmp_path / f"mine{len(keys)}.py").write_text(PLUGIN.format(keys="\n".join(lines)))
        short = {"steps": 4, "batch_size": 4, "eval_every": 4}
        grid = load_grid(None, ["mine"], ["quickstart"], assignments=short, plugins=[file])
        plan = plan_grid(grid, DataFolder(quickstart_data))
        return plan, train(plan.trials[0].spec, quickstart_data, plugins=plan.plugins)

    return run


def test_every_added_key_is_tried():
    declared = (*fields(Settings), *fields(LoopSettings))
    assert {field.name for field in declared if "before" in field.metadata} == OWN.keys()


def test_such_keys_stay_the_plugins_own_and_move_nothing_else(trained):
    (plan, own), (_, plain) = trained(OWN), trained({})
    assert {key: getattr(own.method.settings, key) for key in OWN} == OWN
    assert OWN.items() <= own.spec.hparams.items()
    torch.testing.assert_close(own.weights(), plain.weights(), atol=0, rtol=0)
    assert torch.equal(own.predictions()["target"], plain.predictions()["target"])
    assert sum("has its own key" in line for line in plan.warnings) == len(OWN)
