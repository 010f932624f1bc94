"""How Ray is asked to start. `test_faults.py` has the starts that really fail."""

import os
import signal
import sys

import pytest
import ray

from dabench.errors import RunAborted
from dabench.orchestrator.execution.interrupts import signals_as_interrupt
from dabench.orchestrator.execution.ray.session import STARTS, ray_session
from dabench.orchestrator.execution.streams import SafeStream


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
    with pytest.raises(RunAborted) as raised, ray_session(None, tmp_path / "log"):
        pass
    assert "timed out during startup. If this machine is busy" in str(raised.value)
    assert (tmp_path / "log").read_text().count("Traceback") == STARTS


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
