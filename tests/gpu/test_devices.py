"""A GPU, reduced precision and compiled kernels, each held to the plain CPU's results."""

import pytest
import torch

from dabench.methods import list_methods
from dabench.orchestrator.checks.against_cpu import KEYS, PAPERS_METHODS, compare_with_cpu
from dabench.orchestrator.checks.generated import GeneratedTask
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training, train

CPU = Hardware()


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return GeneratedTask.write(tmp_path_factory.mktemp("generated"), sources=2)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.cuda)])
def hardware(request, gpu):
    return CPU if request.param == "cpu" else gpu


def losses(task, hardware, **keys):
    return train(task.spec("dann", **KEYS, **keys), task.data_dir, hardware).history[-1].losses


def assert_repeats(task, gpu, method, **keys):
    spec = task.spec(method, deterministic=True, **keys)
    first, second = (train(spec, task.data_dir, gpu).weights() for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("method", PAPERS_METHODS)
def test_a_gpu_gives_the_cpus_losses_and_weights(task, gpu, method):
    assert compare_with_cpu(task, method, gpu).agrees


@pytest.mark.cuda
@pytest.mark.parametrize("method", list_methods())
def test_a_deterministic_trial_repeats(task, gpu, method):
    if list_methods()[method].assumes.get("text_head"):
        pytest.importorskip("open_clip")
    assert_repeats(task, gpu, method)


@pytest.mark.cuda
def test_so_does_one_whose_backbone_has_an_adaptive_pool(task, gpu):
    keys = {"backbone": "alexnet", "image_size": 127, "optimizer": "sgd", "batch_size": 2}
    assert_repeats(task, gpu, "source_only", steps=1, **keys)


@pytest.mark.cuda
@pytest.mark.parametrize("method", PAPERS_METHODS)
def test_a_step_never_waits_for_the_gpu(task, gpu, never_waiting, method):
    training = Training(task.spec(method, steps=8), task.data_dir, gpu)
    for _ in range(6):  # past every stage's start
        training.take_step()
    with never_waiting():
        training.take_step()


def test_bfloat16_stays_near_float32(task, hardware):
    expected, reduced = losses(task, CPU), losses(task, hardware, precision="bfloat16")
    assert reduced != expected and reduced == pytest.approx(expected, rel=2e-2)


@pytest.mark.slow
def test_a_compiled_trial_agrees_compiles_once_and_keeps_to_its_cores(task, hardware):
    from torch._inductor.async_compile import get_compile_threads

    expected = losses(task, CPU)
    torch._dynamo.utils.counters.clear()
    with (
        torch._dynamo.config.patch(error_on_recompile=True),
        torch._inductor.config.patch(compile_threads=32),
    ):
        compiled = losses(task, hardware, compile="graphs")
        assert get_compile_threads() == hardware.threads
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    assert compiled == pytest.approx(expected, rel=1e-2)
