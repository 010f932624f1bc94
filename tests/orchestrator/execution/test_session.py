"""How Ray is asked to start. `test_faults.py` has the starts that really fail."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
import ray

import dabench
from dabench.errors import InputError, RunAborted
from dabench.orchestrator.execution.interrupts import signals_as_interrupt
from dabench.orchestrator.execution.ray import session
from dabench.orchestrator.execution.ray.session import BEYOND_LOOPBACK, ray_session
from dabench.orchestrator.execution.streams import SafeStream
from dabench.retry import RETRIES


@pytest.mark.parametrize(("platform", "gpus"), [("darwin", 0), ("linux", None)])
def test_ray_is_told_not_to_count_apples_gpu(tmp_path, monkeypatch, platform, gpus):
    asked = {}
    monkeypatch.setattr(ray, "init", asked.update)
    monkeypatch.setattr("dabench.orchestrator.execution.ray.session.cpu_count", lambda: 1)
    monkeypatch.setattr(sys, "platform", platform)
    with ray_session(None, tmp_path / "log"):
        assert asked["num_gpus"] == gpus


def test_a_ray_that_never_starts_is_one_line(tmp_path, monkeypatch):
    def init(**options):
        raise Exception("The current node timed out during startup. This could happen\nbecause")

    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr("dabench.retry.FIRST_PAUSE", 0)
    with pytest.raises(RunAborted) as raised, ray_session(None, tmp_path / "log"):
        pass
    assert "timed out during startup. If this machine is busy" in str(raised.value)
    assert (tmp_path / "log").read_text().count("Traceback") == RETRIES + 1


def test_a_ray_that_was_imported_without_the_switch_is_not_started(tmp_path, monkeypatch):
    monkeypatch.setattr(ray, "init", pytest.fail)
    monkeypatch.delenv(BEYOND_LOOPBACK)
    monkeypatch.setattr(session, "import_private_ray", session.import_private_ray.__wrapped__)
    with pytest.raises(InputError, match=f"{BEYOND_LOOPBACK}=0"), ray_session(None, tmp_path / "l"):
        pass


def test_dabench_uses_no_private_part_of_ray():
    files = list((Path(dabench.__file__).parent / "orchestrator").rglob("*.py"))
    private = r"\bray(\.\w+)*\.(_|experimental|core|autoscaler)"
    assert files and not [file for file in files if re.search(private, file.read_text())]


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN], ids=["usual", "nohup"])
def test_only_the_first_hangup_interrupts_and_none_under_nohup(request, handler):
    before, interrupts = signal.signal(signal.SIGHUP, handler), 0
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, before))
    with signals_as_interrupt():
        for _ in range(2):
            try:
                signal.raise_signal(signal.SIGHUP)
            except KeyboardInterrupt:
                interrupts += 1
    assert interrupts == (handler == signal.SIG_DFL)
    assert signal.getsignal(signal.SIGHUP) == handler


def test_output_to_a_closed_terminal_is_dropped():
    window, terminal = os.openpty()
    os.close(window)
    with os.fdopen(terminal, "w") as stream:
        print("ours", file=SafeStream(stream), flush=True)
        print("and anyone else's", file=stream, flush=True)
        assert os.path.samestat(os.fstat(terminal), os.stat(os.devnull))  # noqa: PTH116
