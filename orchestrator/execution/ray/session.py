"""Starts a private Ray on loopback, or joins a running cluster."""

import os
import secrets
import site
import socket
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from joblib import cpu_count

from dabench.environment import environment
from dabench.errors import InputError, RunAborted
from dabench.orchestrator.execution.interrupts import handlers_kept, hangup_blocked
from dabench.orchestrator.execution.streams import SafeStream
from dabench.retry import RETRIES, tries

NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "file:///disabled"}
BEYOND_LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, on Linux too
PRIVATE = {
    BEYOND_LOOPBACK: "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # Ray would start one worker per CPU in advance. They lack our runtime_env, so none is used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
LONGEST_LOG = 20_000_000  # characters per run, so that a plugin's printing cannot fill the disk
LONGEST_TEMP = 25  # bytes. A socket's path may have 103, and our folder and Ray's names add 78.


@contextmanager
def ray_session(address: str | None, log_file: Path) -> Iterator[None]:
    """While it lasts, all that Ray and its workers print goes to the log file."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
    may_start = is_local(address) and import_private_ray()
    with ExitStack() as stack:
        stack.enter_context(environment(NO_REPORTS | (PRIVATE if is_local(address) else {})))
        log: Any = SafeStream(stack.enter_context(_open_log(log_file)), LONGEST_LOG)
        stack.callback(log.flush)
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        import ray

        if not ray.is_initialized():  # else the calling program started it, and will end it
            scratch = Path(stack.enter_context(_scratch_folder()))
            stack.callback(ray.shutdown)
            try:
                with handlers_kept():  # Ray sets a SIGTERM handler of its own, which exits
                    if may_start:
                        _start(scratch, log_file)
                    elif is_local(address):
                        raise InputError(
                            "Ray was imported too early for dabench to keep it on loopback. Start "
                            f"Python with {BEYOND_LOOPBACK}=0, or call ray.init() yourself."
                        )
                    else:
                        _join(str(address))
            except SystemExit:
                raise KeyboardInterrupt from None
        yield


def is_local(address: str | None) -> bool:
    return not address or address == "local"


@cache
def import_private_ray() -> bool:
    """Ray reads a switch once, when it is imported. Returns whether it has read ours."""
    in_time = "ray" not in sys.modules or os.environ.get(BEYOND_LOOPBACK) == "0"
    with environment(NO_REPORTS | PRIVATE):
        import ray  # noqa: F401
    return in_time


def _open_log(path: Path) -> TextIO:
    return path.open("a", buffering=1, encoding="utf-8", errors="replace")


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """For Ray's sockets and its own logs."""
    parent = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    if len(bytes(parent)) > LONGEST_TEMP:
        parent = Path("/tmp")
    parent.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="dab-", dir=parent, ignore_cleanup_errors=True)


def _start(scratch: Path, log_file: Path) -> None:
    import ray

    # Ray asks the clouds' metadata addresses where it runs, unless its home holds this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    real_home = str(Path.home())
    home = {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    for _ in tries():  # Ray gives its own processes 30 seconds, which a busy machine may miss
        try:
            with environment(home), hangup_blocked():
                ray.init(
                    address="local",
                    num_cpus=cpu_count(),  # this count, unlike Ray's, heeds SLURM and taskset
                    num_gpus=0 if sys.platform == "darwin" else None,  # Apple's GPU has no CUDA
                    include_dashboard=False,
                    object_store_memory=2**27,  # nothing large passes through Ray
                    runtime_env={"env_vars": {"HOME": real_home}},
                    _temp_dir=str(scratch),
                )
            return
        except Exception as error:  # Ray raises a plain Exception when its start times out
            traceback.print_exc()
            cause = str(error).strip().partition("\n")[0].partition(". ")[0]
            ray.shutdown()
    raise RunAborted(
        f"Ray did not start in {RETRIES + 1} tries: {cause}. If this machine is busy, run the "
        f"same command later. {log_file} has the details."
    )


def _join(address: str) -> None:
    import ray

    if "://" in address:
        raise InputError(
            "--address takes a cluster's HOST:PORT, or `auto` on one of its nodes. "
            "From another machine, use `ray job submit -- dabench grid run …`."
        )
    try:
        if address != "auto":  # Ray itself would try a dead address for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address)
    except (OSError, ValueError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Could not join a Ray cluster at {address}: {error}") from error
