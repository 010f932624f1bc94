"""Trains on Ray's workers: those of a private Ray on this machine, or those of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dabench.log import log
from dabench.orchestrator.execution.breakpoints import breakpoint_warnings
from dabench.orchestrator.execution.job import Share
from dabench.orchestrator.execution.job_queue import JobQueue
from dabench.orchestrator.execution.monitor import Monitor
from dabench.orchestrator.execution.ray.session import is_local, ray_session
from dabench.orchestrator.grid.definition import Resources
from dabench.orchestrator.grid.plan import Plan, PlannedTrial
from dabench.orchestrator.workspace.data_folder import DataFolder, paths_read_by
from dabench.orchestrator.workspace.workspace import Workspace

if TYPE_CHECKING:
    from dabench.orchestrator.execution.ray.cluster import Cluster


class OnRay:
    """Has the same members as `InProcess`. `start_ray` makes one."""

    def __init__(self, cluster: "Cluster", log_file: Path) -> None:
        self.cluster, self._log_file, self.joined = cluster, log_file, cluster.joined

    def prepare(self, asked: Resources, small: Sequence[bool]) -> list[Share]:
        return self.cluster.prepare(asked, small)

    def run(self, jobs: JobQueue, monitor: Monitor) -> None:
        from dabench.orchestrator.execution.ray.dispatcher import Dispatcher
        from dabench.orchestrator.execution.ray.tuner import run_jobs

        run_jobs(Dispatcher(jobs, self.cluster, monitor, self._log_file))


@contextmanager
def start_ray(
    address: str | None,
    plan: Plan,
    trials: Sequence[PlannedTrial],
    workspace: Workspace,
    data: DataFolder,
    say: Callable[[str], None],
    show_wait: Callable[[str], None],
) -> Iterator[OnRay]:
    for warning in breakpoint_warnings(plan.plugins):
        log.warning(warning)
    log_file = workspace.local / "logs" / f"{plan.grid.name}.log"
    with ray_session(address, log_file):
        # Ray reads the session's switches when it is imported, so this import must come later.
        from dabench.orchestrator.execution.ray.cluster import Cluster

        paths = {path for trial in trials for path in paths_read_by(trial.spec)}
        joined = not is_local(address)
        cluster = Cluster(joined, workspace.folder, data.folder, paths, say, show_wait)
        try:
            yield OnRay(cluster, log_file)
        finally:
            cluster.release()
