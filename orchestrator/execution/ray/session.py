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
from pathlib import Path
from typing import Any, TextIO

from joblib import cpu_count

from dabench.environment import environment
from dabench.errors import InputError, RunAborted
from dabench.orchestrator.execution.interrupts import handlers_kept, hangup_blocked
from dabench.orchestrator.execution.streams import SafeStream

NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "file:///disabled"}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only; despite its name, on Linux too
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # Ray would start one worker per CPU in advance. They lack our runtime_env, so none is used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
LONGEST_LOG = 20_000_000  # characters per run, so that a plugin's printing cannot fill the disk
LONGEST_TEMP = 25  # bytes. A socket's path may have 103, and our folder and Ray's names add 78.
STARTS = 3  # Ray gives its own processes 30 seconds to start, which a busy machine may miss


@contextmanager
def ray_session(address: str | None, log_file: Path) -> Iterator[None]:
    """While it lasts, all that Ray and its workers print goes to the log file."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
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
                    if is_local(address):
                        _start(scratch, log_file)
                        stack.callback(_end_autoscaler)
                    else:
                        _join(str(address))
            except SystemExit:
                raise KeyboardInterrupt from None
        yield


def is_local(address: str | None) -> bool:
    return not address or address == "local"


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
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before the switch was set
    # Ray asks the clouds' metadata addresses where it runs, unless its home holds this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    real_home = str(Path.home())
    home = {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    for _ in range(STARTS):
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
        f"Ray did not start in {STARTS} tries: {cause}. If this machine is busy, run the same "
        f"command later. {log_file} has the details."
    )


def _end_autoscaler() -> None:
    """A private Ray's autoscaler only watches. `ray.shutdown` would wait a second for it."""
    import ray

    node: Any = ray._private.worker._global_node
    if node:
        node.kill_monitor(check_alive=False)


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
