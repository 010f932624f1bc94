import pytest

from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.workspace.data_folder import DataFolder


@pytest.fixture
def plan(tmp_path, quickstart_data):
    """Plans a grid file. Methods and datasets that it does not name are DANN and quickstart."""

    def planned(text="", data=quickstart_data, **flags):
        usual = {"methods:": "[dann]", "datasets:": "[quickstart]"}
        given = [line.split()[0] for line in text.splitlines() if line[:1].isalpha()]
        lines = [f"{key} {value}" for key, value in usual.items() if key not in given]
        (tmp_path / "grid.yaml").write_text("\n".join([text, *lines]))
        return plan_grid(load_grid(tmp_path / "grid.yaml", **flags), DataFolder(data))

    return planned
