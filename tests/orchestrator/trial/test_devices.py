"""A GPU, reduced precision and compiled kernels, each held to the plain CPU's results."""

import pytest
import torch

from dabench.methods import list_methods
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training, train
from support.trials import plan_trial

CPU, GPU = Hardware(), Hardware("cuda")
# Dropout draws other numbers on another device or in a compiled kernel, and resnet8 has none.
KEYS = {"backbone": "resnet8", "optimizer": "sgd", "steps": 6, "batch_size": 16, "eval_every": 6}
DEVICES = [CPU, pytest.param(GPU, marks=pytest.mark.cuda)]


def losses(data, method, hardware, **keys):
    return train(plan_trial(data, method, **KEYS | keys), data, hardware).history[-1].losses


@pytest.mark.cuda
@pytest.mark.parametrize("method", ["source_only", "dann", "adda", "dsn", "dac_sc"])
def test_a_gpu_gives_the_cpus_losses(quickstart_data, method):
    expected = losses(quickstart_data, method, CPU)
    assert losses(quickstart_data, method, GPU) == pytest.approx(expected, rel=1e-2, abs=1e-4)


@pytest.mark.cuda
@pytest.mark.parametrize("method", list_methods())
def test_a_deterministic_gpu_trial_repeats(quickstart_data, method):
    spec = plan_trial(quickstart_data, method, deterministic=True)
    first, second = (train(spec, quickstart_data, GPU).weights() for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("method", ["source_only", "dann", "adda", "dsn", "dac_sc"])
def test_a_step_never_waits_for_the_gpu(quickstart_data, method):
    training = Training(plan_trial(quickstart_data, method, steps=8), quickstart_data, GPU)
    for _ in range(6):  # past every stage's start
        training.take_step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        training.take_step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("hardware", DEVICES)
def test_bfloat16_stays_near_float32(quickstart_data, hardware):
    expected = losses(quickstart_data, "dann", CPU)
    reduced = losses(quickstart_data, "dann", hardware, precision="bfloat16")
    assert reduced != expected and reduced == pytest.approx(expected, rel=2e-2)


@pytest.mark.slow
@pytest.mark.parametrize("hardware", DEVICES)
def test_a_compiled_trial_agrees_and_its_schedules_force_no_recompile(quickstart_data, hardware):
    expected = losses(quickstart_data, "dann", CPU)
    with torch._dynamo.config.patch(error_on_recompile=True):
        compiled = losses(quickstart_data, "dann", hardware, compile="graphs")
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    assert compiled == pytest.approx(expected, rel=1e-2)
