import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dabench.methods import list_methods
from dabench.orchestrator.checks.invariants import check_method
from dabench.orchestrator.cli.main import app
from dabench.orchestrator.grid.plugins import find_plugins

TESTS = Path(__file__).parents[2]
BROKEN = TESTS / "support" / "broken_methods.py"
EXAMPLE = TESTS.parent / "examples" / "my_method.py"


@pytest.fixture(autouse=True)
def quick_dev_score(monkeypatch):
    """Fitting its domain classifier is a third of a check's time, and no invariant reads it."""
    monkeypatch.setattr("dabench.orchestrator.trial.label_free.ITERATIONS", 1)


@pytest.mark.parametrize("method", list_methods())
def test_every_method_keeps_every_invariant_in_each_of_its_settings(method):
    findings = check_method(method, keys={"generator_width": 4} if method == "cogan" else {})
    assert len(findings) >= 6
    assert [finding for finding in findings if finding.status != "holds"] == []


@pytest.mark.parametrize(
    ("method", "invariant"),
    [
        ("unseeded", "a repeat"),
        ("reads_labels", "target labels"),
        ("reads_images", "target images"),
        ("never_adapts", "target images"),
        ("learns_when_tested", "evaluating"),
        ("forgets", "a resumed trial"),
        ("hides_a_key", "a shared source stage"),
    ],
)
def test_a_method_that_breaks_one_invariant_is_blamed_for_that_one(method, invariant):
    keys = {"setting": "da" if method in ("never_adapts", "hides_a_key") else "dg"}
    findings = check_method(method, find_plugins([BROKEN]), keys)
    first, *others = [finding for finding in findings if finding.status != "holds"]
    assert first.status == "broken" and first.invariant.startswith(invariant)
    # What a method takes from the target also spoils the stage that it shares with other targets.
    assert all(f.status == "unchecked" or f.invariant.startswith("a shared") for f in others)


def test_the_worked_example_is_short_and_passes_the_command():
    done = CliRunner().invoke(app, ["methods", "check", "min_entropy", "--plugin", str(EXAMPLE)])
    assert (done.exit_code, done.stdout.count("holds")) == (0, 6)
    assert len(EXAMPLE.read_text().splitlines()) < 40


def test_a_method_that_raises_exits_1_with_its_line_and_claims_nothing():
    command = ["methods", "check", "crashes", "--plugin", str(BROKEN), "--set", "setting=dg"]
    done = CliRunner().invoke(app, [*command, "--json"])
    first, *others = json.loads(done.stdout)
    assert (done.exit_code, first["status"]) == (1, "raised")
    assert "crashes raised an error" in done.stderr and "Broken" not in done.stderr
    assert "broken_methods.py" in first["cause"] and "a slip" in first["cause"]
    assert {finding["status"] for finding in others} == {"unchecked"}
