import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from dabench.methods.registry import FAMILIES

ROOT = Path(__file__).parents[1]
# From the bottom up. A package imports only those before it; "" is the folder's own modules.
ORDER = {
    "datasets": [
        *("store", "files", "pictures", "recipe", "suite", "loading", "rgbd", "synthetic"),
        *("formats", "suites", "user_suite", "registry", "prepare", "user", ""),
    ],
    "methods": [
        *("networks", "", "baselines", "adaptation", "source_free", "test_time"),
        *(
            "generalization",
            "open_set",
            "vision_language",
            "composite",
            "plugins",
            "registry",
            "__init__",
        ),
    ],
    "orchestrator": [
        *("defaults", "records", "selection", "trial", "workspace", "grid", "leaderboard"),
        *("display", "verdict", "report", "tracking", "execution", "model", "housekeeping", ""),
        *("checks", "cli"),
    ],
}


def imported_by(file):
    """Also inside functions."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def loaded_by(code, exits=0):
    """The top-level packages that are loaded once this code has run."""
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = subprocess.run([sys.executable, "-c", f"{report}\n{code}"], capture_output=True)
    assert done.returncode == exits, done.stderr
    return {name.partition(".")[0] for name in done.stderr.decode().splitlines()[-1].split()}


@pytest.mark.parametrize(("folder", "other"), [("methods", "datasets"), ("datasets", "methods")])
def test_methods_and_datasets_stand_alone(folder, other):
    names = {name for file in (ROOT / folder).rglob("*.py") for name in imported_by(file)}
    assert any(name.startswith("torch") for name in names)
    forbidden = f"dabench.{other}", "dabench.orchestrator", "ray", "mlflow"
    assert not {name for name in names if name.startswith(forbidden)}


@pytest.mark.parametrize("folder", ORDER)
def test_no_package_imports_one_above_it(folder):
    order = ORDER[folder]
    packages = {path.name for path in (ROOT / folder).glob("[!_.]*") if path.is_dir()}
    assert packages <= set(order)

    def level(name):
        return order.index(name if name in order else "")

    upward = [
        f"{file.relative_to(ROOT)} imports {name}"
        for file in (ROOT / folder).rglob("*.py")
        for name in imported_by(file)
        if name.startswith(f"dabench.{folder}.")
        and level(name.split(".")[2])
        > level(file.relative_to(ROOT / folder).with_suffix("").parts[0])
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(["dabench", *file.relative_to(ROOT).with_suffix("").parts]): file
        for folder in ORDER
        for file in (ROOT / folder).rglob("*.py")
    }
    needs = {
        module: {name.rpartition(".")[0] for name in imported_by(file)} | set(imported_by(file))
        for module, file in files.items()
    }
    assert len(list(TopologicalSorter(needs).static_order())) > len(files)


def test_the_training_loop_imports_no_single_method():
    names = {name for file in ROOT.glob("orchestrator/trial/*.py") for name in imported_by(file)}
    assert not {name for name in names if set(name.split(".")[2:3]) & set(FAMILIES)}


def test_datasets_is_no_package_at_the_root_where_it_would_hide_hugging_faces():
    assert not (ROOT / "datasets" / "__init__.py").exists()


def test_the_training_loop_needs_no_ray_mlflow_or_pydantic():
    loaded = loaded_by(
        "import dabench.orchestrator.trial.loop, dabench.methods; dabench.methods.list_methods()"
    )
    assert "torch" in loaded
    assert not loaded & {"ray", "mlflow", "pydantic", "pandas", "sklearn", "scipy", "timm", "rich"}


@pytest.mark.parametrize(
    ("arguments", "exits"), [(["--help"], 0), (["grid", "run", "--sedes", "3"], 2)]
)
def test_help_and_a_mistyped_flag_load_nothing_heavy(arguments, exits):
    loaded = loaded_by(f"sys.argv[1:] = {arguments}; import dabench.__main__", exits)
    assert "typer" in loaded
    assert not loaded & {"torch", "ray", "mlflow", "pandas", "numpy"}
