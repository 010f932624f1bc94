"""What a plan gives each method, and what it refuses."""

from dataclasses import dataclass, replace

import pytest

from dabench.errors import InputError
from dabench.hparams import hparam
from dabench.methods import Method, Settings, find_method
from dabench.orchestrator.grid.rows import Row
from support.local_methods import registered


@dataclass(frozen=True)
class OwnDefaults(Settings):
    bottleneck: int = hparam(256, "")
    weight_decay: float = hparam(0.125, "")


class Declares(Method):
    name = "declares"
    settings: OwnDefaults


@pytest.mark.parametrize(
    ("suite", "bottleneck", "weight_decay"),
    [("office31", 256, 5e-4), ("linemod", 128, 0.125), ("quickstart", 256, 0.125)],
)
def test_a_recipe_overrides_only_the_defaults_that_it_states(plan, suite, bottleneck, weight_decay):
    with registered(Declares):
        hparams = plan(f"methods: [declares]\ndatasets: [{suite}]").cells[-1].hparams
    assert (hparams["bottleneck"], hparams["weight_decay"]) == (bottleneck, weight_decay)


@pytest.mark.parametrize("method", ["coral", "dan", "dann"])
def test_helper_trials_that_could_not_run_are_refused(plan, method):
    text = f"methods: [{{{method}: {{setting: dg}}}}]\nselection: leave_one_domain_out\n"
    assert plan(text + "datasets: [pacs]").cells
    with pytest.raises(InputError, match=r"leaves out one of the 2 sources.*at least 2"):
        plan(text + "datasets: ['office31/amazon+dslr:webcam']")


@pytest.mark.parametrize(
    ("task", "remedy"),
    [("office31", "Add --set protocol=open"), ("quickstart", "no open protocol")],
)
def test_osbp_is_refused_in_a_closed_set(plan, task, remedy):
    with pytest.raises(InputError, match=f"osbp cannot run on .*{remedy}"):
        plan(methods=["osbp"], datasets=[task])


@pytest.mark.parametrize("method", ["afn", "adabn", "tent"])
def test_a_method_that_needs_a_norm_gets_one_only_where_the_users_network_has_none(plan, method):
    def bottleneck(keys):
        return (
            plan(f"methods: [{method}]\ndatasets: [pacs]\nset: {{{keys}}}")
            .cells[-1]
            .hparams["bottleneck"]
        )

    assert (bottleneck("backbone: resnet18"), bottleneck("backbone: vgg16")) == (0, 256)
    with pytest.raises(InputError, match="Give it a `bottleneck`"):
        bottleneck("backbone: vgg16, bottleneck: 0")


def test_adabn_gets_a_batch_norm_of_its_own_when_the_backbones_are_held(plan):
    text = "methods: [adabn]\ndatasets: [pacs]\nset: {freeze_bn: true}"
    assert plan(text).cells[-1].hparams["bottleneck"] == 256


@pytest.mark.parametrize(("protocol", "weight"), [("default", 1), ("partial", 0)])
def test_shot_asks_for_every_class_only_where_the_target_has_them(plan, protocol, weight):
    text = f"methods: [shot]\ndatasets: [office31]\nset: {{protocol: {protocol}, frozen: true}}"
    assert plan(text).cells[0].hparams["diversity_weight"] == weight


@pytest.mark.parametrize(("protocol", "passes"), [("default", "separate"), ("partial", "joint")])
def test_frozen_dann_has_statistics_per_domain_only_for_the_same_classes(plan, protocol, passes):
    text = f"methods: [dann]\ndatasets: [office31]\nset: {{protocol: {protocol}, frozen: true}}"
    assert {cell.hparams["passes"] for cell in plan(text).cells} == {passes}


@pytest.mark.parametrize("name", ["check", "frozen"])
def test_a_suites_name_selects_no_recipes_presets(plan, name):
    [cell] = plan(methods=["fixmatch"]).cells
    for method in "fixmatch", "dann":
        usual = replace(cell, row=Row(find_method(method)))
        assert replace(usual, task=replace(cell.task, suite=name)).hparams == usual.hparams
