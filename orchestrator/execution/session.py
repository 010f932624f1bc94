"""Starts a private Ray on loopback, or joins a running cluster."""

import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from joblib import cpu_count

from dabench.errors import InputError
from dabench.orchestrator.environment import environment

NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "file:///disabled"}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only; despite its name, on Linux too
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


@contextmanager
def ray_session(address: str | None, log_file: Path) -> Iterator[None]:
    """While it lasts, all that Ray and its workers print goes to the log file."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(environment(NO_REPORTS | (PRIVATE if is_local(address) else {})))
        log = stack.enter_context(log_file.open("a", buffering=1))
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        import ray

        if not ray.is_initialized():  # else the calling program started it, and will end it
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="dabench-home-"))
            stack.callback(ray.shutdown)
            if is_local(address):
                _start(Path(home))
            else:
                _join(str(address))
        yield


def is_local(address: str | None) -> bool:
    return not address or address == "local"


def _start(home: Path) -> None:
    import ray
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before the switch was set
    # Ray asks the clouds' metadata addresses where it runs, unless its home holds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real_home = str(Path.home())
    with environment({"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}):
        ray.init(
            address="local",
            num_cpus=cpu_count(),  # this count, unlike Ray's, heeds SLURM and taskset
            include_dashboard=False,
            object_store_memory=2**27,  # nothing large passes through Ray
            runtime_env={"env_vars": {"HOME": real_home}},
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
