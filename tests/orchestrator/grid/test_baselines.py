"""One recipe per task, and a baseline that differs from its row in no common key."""

from dataclasses import fields
from functools import cache
from typing import ClassVar

import pytest

from dabench.datasets.registry import built_in_suites, find_tasks
from dabench.errors import InputError
from dabench.methods import Method, Settings, list_methods
from dabench.orchestrator.grid.baselines import with_baselines
from dabench.orchestrator.grid.definition import BUILT_IN, load_grid
from dabench.orchestrator.grid.keys import keys_of
from dabench.orchestrator.grid.resolve import resolve_cells
from dabench.orchestrator.records.hparams import LoopSettings
from support.local_methods import registered

EVERY_METHOD_HAS = {key.name for kind in (Settings, LoopSettings) for key in fields(kind)}
# A row's setting and its averaging are the method itself.
COMMON = EVERY_METHOD_HAS - {"setting", "weight_average"}
FROZEN = {"frozen": True, "backbone": "resnet50", "image_size": 224}
RECIPES = ("frozen", "USPS", "MNIST-M", "SVHN", "DomainBed", "Check")
# What a method cannot do without, on some task. No other leaves a task's recipe.
NEEDS = {"adabn", "afn", "cogan", "dac_p", "dac_sc", "dsn", "osbp", "tent", "wise_ft"}
NEEDS |= {"confusion", "dann", "ddc"}  # on frozen features


def cells_of(methods, datasets, **keys):
    grid, known = load_grid(None, methods, datasets, assignments=keys), list_methods()
    return with_baselines(grid, resolve_cells(grid, known, BUILT_IN), known["source_only"])


def rows(plan):
    return [str(cell.row) for cell in plan.cells]


@cache
def kinds_of_task(every):
    """Under its own protocol, and under an open one. Unless `every`, one task for each recipe."""
    suites = built_in_suites()
    tasks = [task for name in suites for task in find_tasks(name, BUILT_IN)[1]]
    if not every:
        tasks = {(task.suite, suites[task.suite].recipe_for(task)): task for task in tasks}.values()
    return [(str(task), {}) for task in tasks] + [
        (str(task), {"protocol": "open"})
        for task in tasks
        if "open" in suites[task.suite].protocols
    ]


TRAINED = {name for name, kind in list_methods().items() if kind.trains}


@pytest.mark.parametrize("every", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("method", sorted(TRAINED - {"source_only", "target_only"}))
def test_a_default_row_has_a_baseline_that_differs_in_no_common_key(method, every):
    planned = 0
    for task, protocol in kinds_of_task(every):
        for keys in protocol, protocol | FROZEN:
            try:
                plain, *added, row = cells_of(["source_only", method], [task], **keys)
            except InputError as error:
                assert f"{method} cannot run on {task}" in str(error)
                continue
            planned += 1
            # A method that learns `unknown` has no threshold.
            shared = COMMON - ({"unknown_below"} if row.row.method.answers_unknown else set())
            assert any(
                all(other.hparams[key] == row.hparams[key] for key in shared)
                for other in (plain, *added)
            ), task
            assert all(other.row.method.name == "source_only" for other in added)
            assert method in NEEDS or not added, task
    assert planned


@pytest.mark.parametrize("method", list_methods().values())
def test_presets_set_only_a_methods_own_keys_for_places_that_exist(method):
    for place, keys in method.presets.items():
        assert keys.keys() <= keys_of(method).keys() - EVERY_METHOD_HAS
        assert place in (*RECIPES, *built_in_suites(), "protocol partial")


def test_a_method_that_needs_a_common_key_brings_its_baseline(plan):
    alone = plan(methods=["dac_p", "dac_sc"])
    assert rows(alone) == ["source_only (backbone=resnet8)", "dac_p", "dac_sc"]
    assert [trial.entry.added for trial in alone.trials] == [True, False, False]
    assert alone.warnings == []
    typed = plan(methods=["source_only: {backbone: resnet8}", "dac_p", "dac_sc"])
    assert [t.spec.id for t in typed.trials] == [t.spec.id for t in alone.trials]


def test_the_user_can_turn_that_off(plan):
    for planned in (
        plan("baselines: false", methods=["dac_p"]),
        plan(methods=["dac_p"], baselines=False),
    ):
        assert (rows(planned), planned.warnings) == (["dac_p"], [])
        assert planned.record.definition["baselines"] is False


def test_a_grid_without_source_only_gets_none_for_a_method_on_the_tasks_recipe(plan):
    planned = plan(methods=["dann: {lr: 0.1}"])
    assert rows(planned) == ["dann (lr=0.1)"]
    assert planned.warnings == [
        "No source-only row stands beside dann. For gains, add -m source_only."
    ]


@pytest.mark.parametrize("baseline", ["source_only", "source_only: {lr: 0.5}"])
@pytest.mark.parametrize(
    "method",
    ["cogan", "dac_p", "dann: {steps: 7, lr: 1e-5, freeze_bn: true, image_size: 20}",
     "adda: {eval_every: 3, bottleneck: 16, frozen_stages: 1}", "mcc: {augment: crop_flip}"],
)  # fmt: skip
def test_an_added_row_is_the_variant_that_its_name_spells(plan, baseline, method):
    text = "set: {batch_size: 8, patience: 2}\nsearch: {samples: 3}\nselection: info_max"
    _, added, row = plan(text, methods=[baseline, method]).cells
    for number, sample in row.samples(0).items():
        assert all(added.samples(0)[number][key] == sample[key] for key in COMMON)
    keys = added.row.variant.replace("=", ": ")
    [typed] = plan(text, methods=[f"source_only: {{{keys}}}"]).cells
    assert typed.hparams == added.hparams


def test_a_plugins_preset_may_set_a_common_key_and_then_gets_its_baseline(plan):
    class Slow(Method):
        name = "slow"
        presets: ClassVar = {"quickstart": {"lr": 1e-5}}
        settings: Settings

    with registered(Slow):
        planned = plan(methods=["slow"])
    assert rows(planned) == ["source_only (lr=1e-05)", "slow"]
    assert planned.trials[1].entry.title == "slow"


def test_a_method_that_learns_unknown_stands_beside_several_thresholds():
    *baselines, _ = cells_of(["source_only", "osbp"], ["office31/dslr:webcam"], protocol="open")
    matched = [b for b in baselines if b.hparams["passes"] == _.hparams["passes"]]
    assert sorted(b.hparams["unknown_below"] for b in matched) == [0.5, 0.8, 0.9, 0.95, 0.99]


def test_a_row_records_the_labels_of_its_target_that_its_defaults_saw():
    tasks = ["digits/usps:mnist", "digits/mnist:usps", "quickstart"]
    seen = [cell.tuned_on for cell in cells_of(["source_only", "adda"], tasks)]
    mnist, usps = (f"a fifth of {name}'s training images" for name in ("MNIST", "USPS"))
    assert seen == [(mnist,), (mnist,), (), (usps,), (), ()]
