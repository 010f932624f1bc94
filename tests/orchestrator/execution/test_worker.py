import gc
import hashlib
import io
import pickle
import signal
import threading
from dataclasses import replace

import pytest
import torch

from dabench import __version__
from dabench.methods.plugins.source import read_plugin
from dabench.orchestrator.execution import gpu, heartbeat
from dabench.orchestrator.execution.checkpoints import Checkpoints
from dabench.orchestrator.execution.faults import (
    BrokenWorker,
    CrowdedGpu,
    ShareTooSmall,
    UnfitGpu,
    UnfitWorker,
)
from dabench.orchestrator.execution.job import Job, Share
from dabench.orchestrator.execution.worker import Attempt, run_job
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training
from dabench.orchestrator.workspace.workspace import Workspace
from support.commands import ODD_METHODS, wait_until
from support.trials import plan_trial


@pytest.fixture
def new_job(tmp_path, quickstart_data):
    def make(workspace="runs", method="adda"):
        Workspace(tmp_path / workspace).create()
        spec = plan_trial(quickstart_data, method, steps=8)
        return Job(spec, str(tmp_path / workspace), str(quickstart_data), version=__version__)

    return make


@pytest.fixture
def odd_job(new_job, tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNALS", str(tmp_path))
    job, plugins = new_job(method="source_only"), (read_plugin(ODD_METHODS),)
    return lambda name: replace(job, spec=replace(job.spec, method=name), plugins=plugins)


def finish(job):
    run_job(job)
    return Workspace(job.workspace).result(job.spec.id)


def folder_of(job, tmp_path):
    return tmp_path / "runs" / "trials" / job.spec.id


def checkpoint_until(job, last, data):
    hardware = Hardware()
    with hardware.configured(False):
        training = Training(job.spec, data, hardware)
        for step in training.run():
            Checkpoints(Workspace(job.workspace).folder, job.spec.id).save(training)
            if step == last:
                return


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


DAMAGE = {
    "flipped": flipped,
    "cut": lambda content: content[:-1000],
    "zeroed": lambda content: bytes(len(content)),
    "emptied": lambda content: b"",
}


@pytest.mark.parametrize(
    ("damages", "start"), [([], 6), (["flipped"], 5), (["cut", "zeroed"], 0), (["emptied"], 5)]
)
def test_a_trial_resumes_from_its_newest_whole_checkpoint(
    new_job, quickstart_data, tmp_path, damages, start
):
    job = new_job()
    checkpoint_until(job, 6, quickstart_data)
    saved = sorted(folder_of(job, tmp_path).glob("checkpoint-*"), reverse=True)
    assert len(saved) == 2
    for path, damage in zip(saved, damages, strict=False):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))

    result, undisturbed = finish(job), finish(new_job("other"))
    assert result.starts == [start]
    assert result.files == undisturbed.files  # named by their content
    left = {path.name for path in folder_of(job, tmp_path).iterdir()}
    assert left == {"spec.json", "result.json", *result.files.values()}


def test_a_checkpoint_cannot_carry_an_arbitrary_object(new_job, quickstart_data):
    job, buffer = new_job(), io.BytesIO()
    torch.save({"step": Hardware()}, buffer)
    state, folder = buffer.getvalue(), Workspace(job.workspace).folder
    folder.write(f"trials/{job.spec.id}/checkpoint-1", hashlib.sha256(state).digest() + state)
    with pytest.raises(pickle.UnpicklingError):
        Checkpoints(folder, job.spec.id).restore(Training(job.spec, quickstart_data, Hardware()))


def test_a_finished_trial_is_not_trained_again(new_job):
    job = new_job()
    assert finish(job) == finish(job)


def test_running_out_of_memory_says_what_to_change(odd_job):
    result = finish(odd_job("greedy"))
    assert result.status == "failed"
    assert result.error.startswith("Out of memory. Lower `batch_size`")


def test_a_plugin_that_exits_fails_with_its_text(odd_job):
    result = finish(odd_job("exits"))
    assert (result.status, result.error) == ("failed", "SystemExit: no config")


def test_a_worker_that_ray_ends_records_no_failure(odd_job, request):
    ray_module = {"__name__": "ray._private.worker"}
    exec("def handler(*_): raise SystemExit(1)", ray_module)
    before = signal.signal(signal.SIGUSR1, ray_module["handler"])
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, before))
    job = odd_job("is_signalled")
    with pytest.raises(SystemExit):
        run_job(job)
    assert Workspace(job.workspace).result(job.spec.id).status == "running"


def test_a_plugin_that_hangs_is_reported_with_its_line(odd_job, tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(heartbeat, "STALL_SECONDS", 0.2)
    job = odd_job("waits")
    worker = threading.Thread(target=run_job, args=[job], daemon=True)
    worker.start()

    def stalled():
        result = Workspace(job.workspace).result(job.spec.id)
        return "odd_methods.py" in result.error and result.steps == 2 and result

    try:
        result = wait_until(stalled, "the report", 60)
    finally:
        (tmp_path / "go").touch()
        worker.join()
    assert result.status == "running"
    assert result.error.startswith("no step for 0 minutes, at odd_methods.py, line ")
    assert result.error.endswith("in losses") and "take_step" in result.traceback
    assert finish(job).error == ""


def test_a_cuda_error_is_blamed_on_the_worker_first(odd_job):
    job = odd_job("breaks_one_worker")
    with pytest.raises(BrokenWorker, match="illegal memory access"):
        run_job(job)
    assert Workspace(job.workspace).result(job.spec.id).status != "failed"


@pytest.mark.parametrize(
    ("share", "others", "setback", "cause"),
    [
        (1, 1, None, "Out of memory. Lower `batch_size`"),
        (1, 20, CrowdedGpu, "Lower `batch_size`.* other processes hold 20.0 of its 80.0 GiB"),
        (1, 50, UnfitGpu, "^other processes hold 50.0 of its 80.0 GiB$"),
        (0.25, 50, ShareTooSmall, "Out of memory"),
        (0.25, 75, UnfitGpu, "^other processes hold 75.0"),
    ],
)
def test_a_full_gpu_fails_a_trial_only_if_it_had_all_of_it(
    share, others, setback, cause, odd_job, monkeypatch
):
    monkeypatch.setattr(gpu, "DEVICE", "cpu")
    monkeypatch.setattr(gpu, "check_device", lambda: None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**30, 80 * 2**30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: (79 - others) * 2**30)
    job = replace(odd_job("fills_any_gpu"), share=Share(1, share))
    if setback:
        with pytest.raises(setback, match=cause):
            run_job(job)
    else:
        assert finish(job).error.startswith(cause)


def test_nothing_of_a_finished_trial_stays_in_memory(new_job):
    def living():
        return sum(type(held) is Training for held in gc.get_objects())

    gpu.release()
    before = living()
    attempt = Attempt(new_job(), node="")
    attempt.advance()
    gc.collect()  # so its objects are old, as after a long trial
    del attempt
    gpu.release()
    assert living() == before


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_share_without_cuda_is_refused_and_never_trained_on_the_cpu(new_job, tmp_path):
    with pytest.raises(UnfitGpu, match=r"PyTorch .* cannot use its GPU: .*(driver|CUDA)"):
        run_job(replace(new_job(), share=Share(1, 0.25)))
    assert not (tmp_path / "runs" / "trials").exists()


@pytest.mark.cuda
def test_a_finished_trials_gpu_memory_goes_back_to_the_driver(new_job):
    assert finish(replace(new_job(), share=Share(1, 0.25))).status == "done"
    held = torch.cuda.memory_reserved()
    gpu.release()
    assert torch.cuda.memory_reserved() < held


def test_a_worker_with_other_code_or_without_the_workspace_is_refused(new_job, tmp_path):
    job = new_job()
    for unfit, cause in [
        (replace(job, version="0.0"), "the driver's is 0.0"),
        (replace(job, source="0123"), "another build"),
        (replace(job, libraries=[("transformers", "4.0")]), "pip install transformers==4.0"),
        (replace(job, data_dir=str(tmp_path), copy_data=True), "cannot see the prepared data"),
        (replace(job, spec=replace(job.spec, method_version=0)), "is not the driver's"),
        (replace(job, workspace=str(tmp_path / "unmounted")), "cannot see the workspace"),
    ]:
        with pytest.raises(UnfitWorker, match=cause):
            run_job(unfit)
    assert not (tmp_path / "unmounted").exists()
