"""On handwritten digits that are tilted and shrunk, adapting beats training on the source alone."""

import pytest

from dabench.orchestrator.trial.loop import train
from support.trials import plan_trial

KEYS = {"steps": 400, "eval_every": 400, "batch_size": 32, "lr_schedule": "constant"}


def accuracy(data_dir, method):
    return train(plan_trial(data_dir, method, **KEYS), data_dir).history[-1].target["accuracy"]


@pytest.fixture(scope="module")
def source_only(quickstart_data):
    return accuracy(quickstart_data, "source_only")


@pytest.mark.parametrize("method", ["dann", "adda"])
@pytest.mark.slow
@pytest.mark.ci
def test_a_method_beats_source_only_on_the_target(quickstart_data, source_only, method):
    assert 50 < source_only < accuracy(quickstart_data, method) - 4
