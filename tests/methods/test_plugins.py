"""A user's own methods, in one file or several."""

import hashlib
import pickle
import shutil
import sys
from pathlib import Path

import pytest

import dabench
from dabench import __version__
from dabench.errors import InputError
from dabench.methods import find_method
from dabench.methods.adaptation.dann import DANN
from dabench.methods.plugins.loader import run_plugin
from dabench.methods.plugins.source import installed_plugins, read_plugin
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.execution.worker import run_job
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.plugin_texts import save_plugins
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid

METHOD = """
from dabench.methods import Method

class Mine(Method):
    name = "{name}"

    def losses(self, batch):
        return {{"class": self.weight() * self.source_losses(batch)["class"]}}

    @staticmethod
    def weight():
        return {weight}
"""


def write(folder, imports="", weight="1", name="mine", **modules):
    """`lib__maths="…"` writes lib/maths.py."""
    files = {"mine": imports + METHOD.format(name=name, weight=weight)} | modules
    for stem, text in files.items():
        path = folder / f"{stem.replace('__', '/', 1).replace('/init', '/__init__')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder / "mine.py"


def weight_of(path):
    return find_method("mine", [read_plugin(path)]).weight()


def grid_of(path, method="mine"):
    keys = {"steps": 2, "batch_size": 2, "eval_every": 2}
    return load_grid(methods=[method], datasets=["quickstart"], assignments=keys, plugins=[path])


@pytest.mark.parametrize(
    ("imports", "weight", "modules"),
    [
        ("import helper", "helper.W", {"helper": "W = 3"}),
        ("from helper import W", "W", {"helper": "from deeper import W", "deeper": "W = 3"}),
        ("from . import helper", "helper.W", {"helper": "W = 3"}),
        ("from helper import *", "W", {"helper": "W = 3"}),
        ("def late():\n    import helper\n    return helper.W", "late()", {"helper": "W = 3"}),
        ("import lib.maths", "lib.maths.W", {"lib__maths": "W = 3"}),
        ("import lib.maths as m", "m.W", {"lib__maths": "W = 3"}),
        ("from lib import W", "W", {"lib__init": "from .maths import W", "lib__maths": "W = 3"}),
        ("import helper", "helper.W", {"helper": "import mine\nW = 3"}),
        ("from mine import W", "W", {"mine__init": "W = 3"}),
    ],
)
def test_an_imported_module_loads_and_an_edit_to_it_is_seen(tmp_path, imports, weight, modules):
    path = write(tmp_path, imports, weight, **modules)
    before = read_plugin(path)
    assert weight_of(path) == 3
    write(tmp_path, imports, weight, **{n: text.replace("3", "4") for n, text in modules.items()})
    assert weight_of(path) == 4
    assert read_plugin(path).sha256 != before.sha256
    assert not {"helper", "lib", "mine"} & sys.modules.keys()


@pytest.mark.parametrize(
    ("imports", "file"),
    [
        ("from project.methods.helper import W", "methods/helper.py"),
        ("from helper import W", "methods/helper.py"),
        ("from . import W", "methods/__init__.py"),
        ("from ..shared import W", "shared.py"),
    ],
)
def test_a_plugin_inside_a_package_is_named_by_the_modules_that_it_imports(tmp_path, imports, file):
    path = write(tmp_path / "project/methods", imports, "W")
    for folder in path.parents[:2]:
        (folder / "__init__.py").touch()
    for weight in 5, 6:
        (tmp_path / "project" / file).write_text(f"W = {weight}")
        assert weight_of(path) == weight


def test_the_main_file_may_be_a_packages_own_and_only_import_the_method(tmp_path):
    write(tmp_path / "project", weight="7")
    (tmp_path / "project/__init__.py").write_text("from .mine import Mine")
    assert weight_of(tmp_path / "project/__init__.py") == 7


def test_a_plugin_that_imports_nothing_beside_it_is_named_by_its_own_file(tmp_path):
    path = write(tmp_path, "import random, torch.nn", unused="W = 3", random="?", torch__nn="?")
    assert read_plugin(path).sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert weight_of(path) == 1


def test_a_worker_without_the_files_runs_them_and_shows_their_lines(tmp_path, quickstart_data):
    helper = "def weight():\n    return 1 / 0  # the slip\n"
    path = write(tmp_path / "code", "import helper", "helper.weight()", helper=helper)
    plugin = read_plugin(path)
    [trial] = plan_grid(grid_of(path), DataFolder(quickstart_data)).trials
    shutil.rmtree(path.parent)
    (workspace := Workspace(tmp_path / "runs")).create()
    job = Job(
        trial.spec, str(workspace), str(quickstart_data), plugins=(plugin,), version=__version__
    )
    run_job(pickle.loads(pickle.dumps(job)))
    traceback = workspace.result(trial.spec.id).traceback
    assert 'helper.py", line 2' in traceback and "return 1 / 0  # the slip" in traceback


def test_an_error_while_loading_names_the_file_and_line(tmp_path):
    with pytest.raises(InputError, match=r"NameError.*\(helper\.py, line 2\)"):
        weight_of(write(tmp_path, "import helper", helper="\nW = missing"))


def test_a_plugin_that_exits_while_loading_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="SystemExit: no config"):
        weight_of(write(tmp_path, "import sys; sys.exit('no config')"))


def test_the_workspace_keeps_the_text_and_runs_it_only_when_asked(tmp_path, quickstart_data):
    path = write(tmp_path / "code", "import helper", "helper.W", helper="W = 2")
    workspace = Workspace(tmp_path / "runs")
    plan = finish_grid(grid_of(path), workspace, quickstart_data)
    save_plugins(workspace, plan.plugins)
    [copy] = Path(str(workspace)).glob("plugins/*/mine.py")
    assert read_plugin(copy) == read_plugin(path)
    with pytest.raises(InputError, match=f"--plugin.*{copy.parent.name}"):
        dabench.load_model(plan.trials[0].spec.id, workspace=str(workspace))
    model = dabench.load_model(plan.trials[0].spec.id, plugins=copy, workspace=str(workspace))
    assert model.head.method.weight() == 2


@pytest.mark.parametrize("name", ["dann", "DANN", "erm"])
def test_a_plugin_wins_over_a_built_in_name_with_a_note(tmp_path, quickstart_data, name):
    plan = plan_grid(grid_of(write(tmp_path, name=name), name), DataFolder(quickstart_data))
    assert plan.cells[0].row.method.__name__ == "Mine" and plan.trials[0].spec.plugin_sha256
    assert f"{name} is the method in mine.py, not the built-in one" in plan.warnings[0]


def test_a_stored_trial_loads_with_the_kind_of_method_that_trained_it(tmp_path, quickstart_data):
    path, workspace = write(tmp_path, name="dann"), Workspace(tmp_path / "runs")
    own = finish_grid(grid_of(path, "dann"), workspace, quickstart_data).trials[0].spec
    other = grid_of(write(tmp_path / "other"), "dann")
    built_in = finish_grid(other, workspace, quickstart_data).trials[0].spec
    options = {"selection": "last", "workspace": str(workspace)}
    assert type(dabench.load_model(built_in.id, plugins=path, **options).head.method) is DANN
    with pytest.raises(InputError, match="--plugin"):
        dabench.load_model(own.id, **options)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder on the path that declares the entry point `own_package.mine`."""
    (info := tmp_path / "own_package-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[dabench.methods]\nmine = own_package.mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("own_package")]:
        del sys.modules[name]


def test_an_installed_plugin_of_one_file_is_named_by_that_file(site):
    path = write(site / "own_package", "import torch")
    (site / "own_package" / "__init__.py").touch()
    [plugin] = installed_plugins()
    assert plugin.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_an_installed_plugin_is_named_by_its_modules_and_needs_the_same_on_a_worker(site):
    write(site / "own_package", "from .helper import W", "W", helper="W = 3")
    (site / "own_package" / "__init__.py").touch()
    [plugin] = installed_plugins()
    assert find_method("mine", [plugin]).weight() == 3
    (site / "own_package" / "helper.py").write_text("W = 4")
    assert installed_plugins()[0].sha256 != plugin.sha256
    with pytest.raises(InputError, match=r"own_package/helper\.py is not the driver's"):
        run_plugin(plugin)
