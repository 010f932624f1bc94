import pytest
from typer.testing import CliRunner

from dabench.orchestrator.cli.leaderboard import app
from support.made_up import MadeUpGrid


@pytest.fixture
def grid(tmp_path):
    return MadeUpGrid(tmp_path / "workspace")


@pytest.fixture
def command(grid):
    """Runs `dabench leaderboard …` on the grid's workspace, and gives what it printed."""

    def run(*arguments):
        typed = [*map(str, arguments), "--workspace", str(grid.workspace)]
        result = CliRunner().invoke(app, typed, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run
