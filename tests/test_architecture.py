import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imported_in(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def loaded_by(code):
    """The top-level packages that are loaded once this code has run."""
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = subprocess.run([sys.executable, "-c", f"{report}\n{code}"], capture_output=True)
    return {name.partition(".")[0] for name in done.stderr.decode().splitlines()[-1].split()}


@pytest.mark.parametrize(("folder", "other"), [("methods", "datasets"), ("datasets", "methods")])
def test_methods_and_datasets_stand_alone(folder, other):
    names = set(imported_in(folder))
    assert any(name.startswith("torch") for name in names)
    forbidden = f"dabench.{other}", "dabench.orchestrator", "ray", "mlflow"
    assert not {name for name in names if name.startswith(forbidden)}


def test_the_training_loop_needs_no_ray_mlflow_or_pydantic():
    loaded = loaded_by(
        "import dabench.orchestrator.trial.loop, dabench.methods; dabench.methods.list_methods()"
    )
    assert "torch" in loaded
    assert not loaded & {"ray", "mlflow", "pydantic", "pandas", "sklearn", "scipy", "timm", "rich"}


@pytest.mark.parametrize("arguments", [["--help"], ["grid", "run", "--sedes", "3"]])
def test_help_and_a_mistyped_flag_load_nothing_heavy(arguments):
    loaded = loaded_by(f"sys.argv[1:] = {arguments}; import dabench.__main__")
    assert "typer" in loaded
    assert not loaded & {"torch", "ray", "mlflow", "pandas", "numpy"}
