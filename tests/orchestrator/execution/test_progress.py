import pytest

from dabench.orchestrator.execution.progress import Progress
from dabench.orchestrator.execution.time_left import TimeLeft
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.items import Variant
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.workspace.data_folder import DataFolder


@pytest.mark.parametrize("slow_start", [0, 10, 60, 200])
def test_no_estimate_is_far_off_however_slow_the_first_steps_are(slow_start):
    """A run of 30 minutes that goes at a thirtieth of its pace at first."""
    end, estimates = 1800, {}

    def done(now):
        return min(now, slow_start) / 30 + max(now - slow_start, 0)

    time_left = TimeLeft(done(end))
    for now in range(0, end - 60, 5):
        time_left.note(now, done(now))
        if (left := time_left.seconds()) is not None:
            estimates[now] = left
    assert min(estimates) < end / 2
    assert all(left == pytest.approx(end - now, rel=0.5) for now, left in estimates.items())


def test_a_stall_and_a_wait_are_each_printed_once(quickstart_data, capsys):
    grid = Grid(methods=(Variant("source_only", {}),), datasets=("quickstart",))
    [trial_id] = trials = plan_grid(grid, DataFolder(quickstart_data)).record.trials
    with Progress(trials) as progress:
        for minutes in 2, 3:
            progress.update({trial_id: Result("running", error=f"no step for {minutes} minutes")})
            progress.show_wait("Waiting for a node.")
    assert capsys.readouterr().err.splitlines() == [
        f"Warning: {trials[trial_id].label} [{trial_id}]: no step for 2 minutes.",
        "Waiting for a node.",
    ]
